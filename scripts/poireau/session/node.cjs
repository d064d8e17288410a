// In Node 24, asking for the map of functions also turns on V8's log, which would grow for ever.
require("v8").setFlagsFromString("--no-log");
