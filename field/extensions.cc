// usage: extensions CASE
// Hands blocks from malloc to an allocator's own functions. Exits with 77 if it lacks that one.
#include <dlfcn.h>
#include <gperftools/malloc_extension.h>

#include <cassert>
#include <cstdlib>
#include <cstring>
#include <string>

enum { BLOCKS = 100, SIZE = 100000, ABSENT = 77 };
static char text[SIZE];

template <typename Function> static Function *find(const char *name) {
    void *found = dlsym(RTLD_DEFAULT, name);
    if (!found)
        exit(ABSENT);
    return reinterpret_cast<Function *>(found);
}

extern "C" void try_once(const std::string &name) {
    size_t before = 0, after = 0;
    if (name == "strdup") {
        assert(strlen(strdup(text)) == SIZE - 1);
    } else if (name == "strndup") {
        assert(strlen(strndup(text, SIZE)) == SIZE - 1);
    } else if (name == "mi_ufree") {
        find<void(void *, size_t *)>("mi_ufree")(malloc(SIZE), &before);
        assert(before >= SIZE);
    } else if (name == "mi_urealloc") {
        auto *resize = find<void *(void *, size_t, size_t *, size_t *)>("mi_urealloc");
        void *block = resize(memcpy(malloc(SIZE), text, SIZE), 3 * SIZE, &before, &after);
        assert(before >= SIZE && after >= 3 * SIZE && memcmp(block, text, SIZE) == 0);
        free(block);
    } else if (name == "tc_free_aligned_sized") {
        auto *release = find<void(void *, size_t, size_t)>("tc_free_aligned_sized");
        release(aligned_alloc(32, SIZE), 32, SIZE);
    } else if (name == "GetAllocatedSize") {
        auto *instance = find<MallocExtension *()>("_ZN15MallocExtension8instanceEv");
        void *block = malloc(SIZE);
        assert(instance()->GetAllocatedSize(block) >= SIZE);
        free(block);
    } else {
        assert(name == "arenas.lookup");
        auto *control = find<int(const char *, void *, size_t *, void *, size_t)>("mallctl");
        void *block = malloc(SIZE);
        unsigned arena = 0;
        size_t size = sizeof arena;
        assert(control("arenas.lookup", &arena, &size, &block, sizeof block) == 0);
        free(block);
    }
}

int main(int, char **words) {
    memset(text, 'x', SIZE - 1);
    for (int round = 0; round < BLOCKS; round++)
        try_once(words[1]);
}
