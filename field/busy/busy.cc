// Four threads that never wait: they allocate, throw, load a library and fork, under a timer
// signal. It prints the same digest whenever all four have done another round.
#include <atomic>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <dlfcn.h>
#include <map>
#include <memory>
#include <stdexcept>
#include <string>
#include <sys/time.h>
#include <sys/wait.h>
#include <thread>
#include <unistd.h>

static std::atomic<size_t> digests[4];

static size_t work(unsigned seed) {
    std::map<int, std::unique_ptr<std::string>> rows;
    size_t digest = 1;
    for (int step = 0; step < 4000; step++)
        rows[rand_r(&seed) % 500].reset(new std::string(rand_r(&seed) % 3000, 'a' + step % 26));
    for (auto &row : rows)
        digest = digest * 31 + std::hash<std::string>()(*row.second);
    try {
        throw std::runtime_error(std::to_string(digest));
    } catch (const std::exception &error) {
        return std::stoul(error.what());
    }
}

static void use_library() {
    void *library = dlopen("libz.so.1", RTLD_NOW);
    if (!library || !dlsym(library, "crc32") || dlclose(library))
        abort();
}

static void use_child() {
    int status = 1;
    pid_t child = fork();
    if (child == 0)
        _exit(std::string(100000, 'x').back() != 'x');
    if (waitpid(child, &status, 0) != child || status)
        abort();
}

int main() {
    const itimerval often = {{0, 3000}, {0, 3000}};
    signal(SIGALRM, [](int) {});
    setitimer(ITIMER_REAL, &often, nullptr);
    for (int number = 1; number < 4; number++)
        std::thread([number] {
            for (int round = 0;; round++) {
                digests[number] = work(number);
                if (number == 1)
                    use_library();
                if (number == 2 && round % 8 == 0)
                    use_child();
            }
        }).detach();
    for (;;) {
        size_t digest = work(0);
        if (digests[1] && digests[2] && digests[3]) {
            for (int number = 1; number < 4; number++)
                digest += digests[number].exchange(0);
            dprintf(1, "%zu\n", digest);
        }
    }
}
