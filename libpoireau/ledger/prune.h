// Keeps a ledger directory bounded, however many of a service's processes are killed.
#pragma once

// With POIREAU_LEDGER_LIMIT, one image in sixteen removes the ledgers of dead processes beyond
// that many, keeping those whose heaps grew last. For the thread that begins an image.
void prune_directory(void);
