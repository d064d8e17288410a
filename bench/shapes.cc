// Lives one life of a leak, or of something that only looks like one, on a simulated clock. Its
// containers are real, and their blocks are sampled into the library's own histories.
//
// usage: shapes KIND SEED SAMPLES. Prints the books of each of its processes; see verdicts.py.
#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <random>
#include <string>
#include <unordered_map>
#include <unordered_set>
#include <vector>

// history.h is C11, which C++ cannot include.
struct history {
    uint64_t words[125];
};
extern "C" void history_begin(history *, uint64_t since, uint64_t level);
extern "C" void history_record(history *, uint64_t now, uint64_t level);
extern "C" void history_count_death(history *, uint64_t lifetime, uint64_t weight);

namespace {

constexpr double WORTH_SECONDS = (1 << 28) / 1e9, PERIOD = 8192;

std::mt19937_64 generator;
double uniform(double low, double high) {
    return std::uniform_real_distribution<>(low, high)(generator);
}
double log_uniform(double low, double high) { return exp(uniform(log(low), log(high))); }
double exponential(double mean) { return -mean * log(1 - uniform(0, 1)); }
bool chance(double probability) { return uniform(0, 1) < probability; }

struct Stack {
    double level, since, freed, freed_bytes, freed_variance, lifetime;
    bool has_history;
    history past;
};
struct Sample {
    int stack;
    double size, weight, born, period;
};

double uptime, boot, now, period = PERIOD;
int current_stack;
std::map<int, Stack> stacks;
std::unordered_map<void *, Sample> samples;

uint64_t nanoseconds(double time) { return uint64_t((boot + time) * 1e9); }

void change(Stack &stack, double weight) {
    if (stack.level < 1)
        stack.since = now;
    if (!stack.has_history && now - stack.since >= WORTH_SECONDS) {
        stack.has_history = true;
        history_begin(&stack.past, nanoseconds(stack.since), uint64_t(stack.level));
    }
    stack.level = std::max(stack.level + weight, 0.0);
    if (stack.has_history)
        history_record(&stack.past, nanoseconds(now), uint64_t(stack.level));
}

// The host's own memory comes from this allocator, and the simulation's does not.
template <class T> struct Sampled {
    using value_type = T;
    Sampled() = default;
    template <class U> Sampled(const Sampled<U> &) {}
    bool operator==(const Sampled &) const { return true; }
    bool operator!=(const Sampled &) const { return false; }

    T *allocate(size_t count) {
        double size = count * sizeof(T), probability = -expm1(-size / period);
        void *block = malloc(count * sizeof(T));
        if (chance(probability)) {
            samples[block] = {current_stack, size, size / probability, now, period};
            change(stacks[current_stack], size / probability);
        }
        return static_cast<T *>(block);
    }

    void deallocate(T *block, size_t) {
        if (auto found = samples.find(block); found != samples.end()) {
            auto [number, size, weight, born, _] = found->second;
            Stack &stack = stacks[number];
            change(stack, -weight);
            if (stack.has_history)
                history_count_death(&stack.past, uint64_t((now - born) * 1e9), uint64_t(weight));
            stack.freed++, stack.freed_bytes += weight, stack.lifetime += now - born;
            stack.freed_variance += weight * (weight - size);
            samples.erase(found);
        }
        free(block);
    }
};

struct Block : std::vector<char, Sampled<char>> {
    explicit Block(double size) { reserve(size_t(size)); }
};

#include "shapes.h"

// Plays what `build` plans, up to `uptime`, and prints the books.
void live(const std::function<void()> &build, bool varies_period) {
    agenda.clear(), stacks.clear(), samples.clear();
    build();
    for (int n = 0; varies_period && n < 12; n++)
        at(uniform(0, 1), [] { period = PERIOD * log_uniform(0.25, 4); });
    while (!agenda.empty() && agenda.begin()->first <= 1) {
        auto next = agenda.extract(agenda.begin());
        now = next.key() * uptime;
        current_stack = int(uniform(0, stack_count));
        next.mapped()();
    }
    printf("process %.9f %.9f %.0f\n", boot, boot + uptime, period);
    for (auto &[number, stack] : stacks) {
        printf("stack %d %.0f %f %f %f ", number, stack.freed, stack.freed_bytes,
               stack.freed_variance, stack.lifetime);
        for (size_t n = 0; stack.has_history && n < sizeof stack.past; n++)
            printf("%02x", reinterpret_cast<unsigned char *>(&stack.past)[n]);
        puts("");
    }
    for (auto &[_, sample] : samples)
        printf("sample %d %.0f %f %.9f %.0f\n", sample.stack, sample.size, sample.weight,
               boot + sample.born, sample.period);
}

} // namespace

int main(int, char **arguments) {
    std::string kind = arguments[1];
    uint64_t seed = std::hash<std::string>()(kind) + strtoull(arguments[2], nullptr, 10);
    generator.seed(seed);
    double bytes = PERIOD * atof(arguments[3]), longest = log_uniform(15, 180 * 86400);
    double end = longest + log_uniform(1, 1e7);
    bool varies_period = chance(0.25), has_workers = kind.find("workers") != std::string::npos;
    int workers = has_workers ? int(log_uniform(2, 17)) : 1;
    double youngest = chance(0.5) ? 0.98 : 0.02;
    for (int worker = 0; worker < workers; worker++) {
        uptime = longest * (worker ? uniform(youngest, 1) : 1), boot = end - uptime;
        // Workers run the same code, so they draw the same proportions.
        proportions.seed(seed + 1);
        lifespan = uptime / longest;
        live([&] { KINDS.at(kind)(bytes / workers); }, varies_period);
    }
    fflush(stdout);
    _Exit(0);
}
