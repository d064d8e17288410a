// A plug-in loaded later may bring libstdc++, its own operator new or a private jemalloc, and we
// would outrank them with nothing to forward to. The loader passes over a symbol whose value is
// zero, so clearing ours lets the plug-in bind as it would without us.
#pragma once

// Once, after lookup_next_functions.
void withdraw_unbacked_exports(void);
