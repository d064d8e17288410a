// Node runs this in its main thread and in each worker. A program that may not load addons, or that
// is building a start-up snapshot, runs as it would without it.
try {
  if (!process.execArgv.some((word) => /^--build.snapshot/.test(word))) {
    process.dlopen({ exports: {} }, process.env.POIREAU_NODE_ADDON);
  }
} catch {}
