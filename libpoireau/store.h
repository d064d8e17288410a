// The memory that holds the ledger: private, or a file in POIREAU_LEDGER_DIR. It starts as one page
// and grows in place, with no descriptor and only the system calls that malloc makes.
#pragma once

#include "ledger_format.h"

// This image's ledger, made on first use. NULL when there is no memory for one.
struct ledger_header *store_open(void);

// The same, but never makes one.
struct ledger_header *store_if_open(void);

// The offset of `length` zeroed bytes on a cell boundary, or 0. Success also makes the ring usable.
uint32_t store_reserve(size_t length);

void *store_at(uint32_t offset);
bool store_is_file(void);
void store_remove_file(void);

// In a child: lets go of the parent's ledger.
void store_forget(void);
