// Included first, it makes a program report its own calls of malloc and free, as a pool would.
#include <poireau.h>
#include <stdlib.h>

static inline void *reported_malloc(size_t size) {
    void *block = malloc(size);
    poireau_record_alloc(block, size);
    return block;
}

static inline void reported_free(void *block) {
    poireau_record_free(block);
    free(block);
}

#define malloc reported_malloc
#define free reported_free
