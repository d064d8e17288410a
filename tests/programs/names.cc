// A leak through an inlined function, and one through the standard containers.
#include <cstdlib>
#include <string>
#include <vector>

namespace shop {
static inline __attribute__((always_inline)) void *wrapped(size_t size) {
    return malloc(size); // inner line
}

template <typename Item> struct Basket {
    void *volatile block;
    __attribute__((noinline)) void fill() {
        block = wrapped(1000000); // outer line
    }
};

__attribute__((noinline)) void remember(std::vector<std::string> *all) {
    all->emplace_back(2000000, 'x');
}
} // namespace shop

int main() {
    (new shop::Basket<int>)->fill();
    shop::remember(new std::vector<std::string>);
}
