// Keeps 1,000 blocks of 4 KiB from two forms of new, among churn and failures, and is then killed.
#include <csignal>
#include <new>
#include <string>

struct alignas(64) Aligned {
    char bytes[4096];
};

void *volatile sink;

extern "C" __attribute__((noinline)) void by_new() { sink = new char[4096]; }
extern "C" __attribute__((noinline)) void by_aligned_new() { sink = new Aligned; }

int main() {
    for (int i = 0; i < 1000; i++) {
        try {
            sink = operator new(size_t(1) << 62);
        } catch (const std::bad_alloc &) {
        }
        std::string churn(4096, 'x');
        churn += churn;
        delete static_cast<Aligned *>(sink = new Aligned);
        by_new(), by_aligned_new();
    }
    raise(SIGKILL);
}
