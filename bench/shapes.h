// The kinds of life that shapes.cc can live. Each is given the bytes that it should come to hold.
// Times are shares of the uptime, from 0 to 1.

std::multimap<double, std::function<void()>> agenda;
std::mt19937_64 proportions;
double stack_count = 1, lifespan = 1; // the latter as a share of the oldest worker's

double pick(double low, double high) {
    return std::uniform_real_distribution<>(low, high)(proportions);
}
double pick_log(double low, double high) { return exp(pick(log(low), log(high))); }
void at(double time, std::function<void()> action) { agenda.emplace(time, std::move(action)); }

// Each block is freed after `lifetime`, or never.
void allocate(double time, double size, double lifetime = INFINITY) {
    if (time <= 1)
        at(time, [=] { at(time + lifetime, [block = std::make_shared<Block>(size)] {}); });
}

using Draw = std::function<double()>;
const Draw FOREVER = [] { return INFINITY; };

// Allocates `bytes` in all, in blocks of mixed sizes.
void stream(double bytes, const Draw &when, const Draw &lifetime = FOREVER) {
    double usual = std::max(PERIOD * pick_log(0.05, 0.5), std::min(bytes / 20000, PERIOD));
    for (double size; bytes > 0; bytes -= size) {
        double time = when();
        size = usual * log_uniform(0.3, 3);
        allocate(time, size, lifetime());
    }
}

void evenly(double bytes, double start, double end) {
    stream(bytes, [=] { return uniform(start, end); });
}

// Under a load that rises and falls `cycles` times, by `depth`.
Draw wave(double cycles, double depth) {
    return [=, phase = pick(0, 1)] {
        for (;;)
            if (double time = uniform(0, 1);
                uniform(0, 1 + depth) < 1 + depth * sin(2 * M_PI * (cycles * time + phase)))
                return time;
    };
}

void cache(double bytes, double life, bool is_random, const Draw &when) {
    stream(bytes / life, when, [=] { return is_random ? exponential(life) : life; });
}

void sawtooth(double bytes, double teeth, double busy) {
    for (double width = 1 / teeth, start = -pick(0, width); start < 1; start += width) {
        double end = start + busy * width, time = 0;
        double size = bytes * uniform(0.8, 1.2), first = std::max(start, 0.0);
        if (end > 0)
            stream(
                size * (end - first) / (end - start), [&] { return time = uniform(first, end); },
                [&] { return end - time; });
    }
}

// What else the leaking site holds: nothing, a table, requests in flight, or batches.
void backdrop(double bytes, double duration) {
    double kind = pick(0, 4), life = std::max(duration * pick_log(0.002, 0.04), 0.0005);
    if (kind < 1)
        evenly(bytes * pick_log(0.3, 30), 0, pick_log(0.001, 0.1));
    else if (kind < 2)
        cache(std::min(bytes * pick_log(0.3, 30), 3e4 * PERIOD * life), life, pick(0, 1) < 0.5,
              wave(pick_log(1, 30), pick(0, 0.8)));
    else if (kind < 3)
        sawtooth(std::min(bytes * pick_log(0.3, 10), 1e5 * PERIOD * life), 0.3 / life, 1);
}

// The briefest growth that is meant to be found is about this share of the uptime.
double briefest() { return std::min(0.4 * pow(uptime, -0.4), 0.3); }

template <class Container> void fill(double start, double end, size_t count) {
    auto *container = new Container;
    for (size_t step = 0, steps = 2000, done = 0; step < steps; step++) {
        size_t upto = count * (step + 1) / steps;
        at(start + (end - start) * step / steps, [=] {
            for (size_t n = done; n < upto; n++)
                container->insert(container->end(), typename Container::value_type(n));
        });
        done = upto;
    }
}

using Vector = std::vector<long, Sampled<long>>;
using String = std::basic_string<char, std::char_traits<char>, Sampled<char>>;
using Table = std::unordered_set<long, std::hash<long>, std::equal_to<long>, Sampled<long>>;

// At least four doublings are of blocks that are likely to be sampled.
size_t doubled() { return size_t(PERIOD * pick_log(48, 200)); }
double late_start() { return pick(0, 1) < 0.5 ? 0 : 1 - pick_log(2 * briefest(), 1); }

// An arena that keeps every chunk. Each is `factor` times the last, and is taken when that is full.
void arena(double start, double end, double used, double chunk, double factor) {
    for (double taken = 0; taken < used; taken += chunk, chunk *= factor)
        allocate(start + (end - start) * taken / used, chunk);
}

void random_walk(double bytes, bool is_stack) {
    auto *queue = new std::deque<Block>;
    double size = bytes / 500, pull = pick_log(1, 100), steps = 2000;
    double jump = 500 * pick_log(0.1, 1) * sqrt(2 * pull / steps), level = 500;
    for (double step = 0; step < steps; step++) {
        level += std::normal_distribution<>(0, jump)(generator) - (level - 500) * pull / steps;
        at(step / steps, [=] {
            while (queue->size() < level)
                queue->emplace_back(size);
            while (queue->size() > std::max(level, 0.0))
                is_stack ? queue->pop_back() : queue->pop_front();
        });
    }
}

// A buffer that is replaced at `count` random times, if `wanted` gives it a new size.
void replace(int count, const std::function<double(double)> &wanted) {
    auto *block = new Block(0);
    for (int n = 0; n < count; n++)
        at(n ? uniform(0, 1) : 0, [=] {
            if (double size = wanted(block->capacity()))
                *block = Block(size);
        });
}

const std::map<std::string, std::function<void(double)>> KINDS = {
    {"leak: steady", [](double bytes) { evenly(bytes, 0, 1), backdrop(bytes, 1); }},
    {"leak: began late",
     [](double bytes) {
         double duration = pick_log(briefest(), 0.7);
         evenly(bytes, 1 - duration, 1);
         duration > 0.02 ? backdrop(bytes, duration) : evenly(bytes * pick_log(0.1, 30), 0, 0.1);
     }},
    {"leak: in bursts",
     [](double bytes) {
         double gap = 1 / pick_log(5, 60), jitter = pick(0, 0.8), width = gap * pick_log(1e-3, 0.3);
         for (double time = pick(0, gap); time < 1; time += gap * uniform(1 - jitter, 1 + jitter))
             evenly(bytes * gap * uniform(0.5, 1.5), time, time + width);
         backdrop(bytes, 1);
     }},
    {"leak: with the daily load",
     [](double bytes) { stream(bytes, wave(pick_log(2, 60), pick(0.5, 2))), backdrop(bytes, 1); }},
    {"leak: slowing",
     [](double bytes) {
         double power = 1 / pick(0.45, 0.9), change = pick(0.2, 0.7);
         if (pick(0, 1) < 0.5)
             return stream(bytes, [=] { return pow(uniform(0, 1), power); });
         evenly(bytes * pick_log(2, 20) * change / (1 - change), 0, change);
         evenly(bytes, change, 1);
     }},
    {"leak: speeding up",
     [](double bytes) {
         stream(bytes, [power = 1 / pick(1.3, 5)] { return pow(uniform(0, 1), power); });
     }},
    {"leak: over many stacks",
     [](double bytes) { stack_count = pick_log(4, 300), evenly(bytes, 0, 1), backdrop(bytes, 1); }},
    {"leak: in workers",
     [](double bytes) {
         evenly(1.5 * bytes * lifespan, 0, 1);
         evenly(bytes * pick_log(0.1, 10), 0, 0.01 / lifespan);
     }},
    {"leak: vector", [](double) { fill<Vector>(late_start(), 1, doubled() / 8); }},
    {"leak: string", [](double) { fill<String>(late_start(), 1, doubled()); }},
    {"leak: list that grows by a little",
     [](double) {
         auto *block = new Block(0);
         double start = late_start(), used = doubled(), factor = pick(1.1, 1.6);
         for (double size = 256; size < used; size *= factor)
             at(start + (1 - start) * size / used, [=] { *block = Block(size * factor); });
     }},
    {"leak: hash table", [](double bytes) { fill<Table>(late_start(), 1, size_t(bytes / 16)); }},
    {"leak: pool that doubles", [](double) { arena(late_start(), 1, doubled(), 256, 2); }},
    {"leak: pool of equal chunks",
     [](double bytes) { arena(late_start(), 1, 4 * bytes, 4 * bytes / pick_log(6, 60), 1); }},
    {"leak: backlog",
     [](double bytes) {
         double served = pick(0.1, 0.8), time = 0;
         stream(
             bytes / (1 - served), [&] { return time = uniform(0, 1); },
             [&] { return time / served - time; });
     }},

    {"start-up table", [](double bytes) { evenly(bytes, 0, pick_log(0.001, 0.3)); }},
    {"a load or two",
     [](double bytes) {
         evenly(bytes * pick_log(0.01, 3), 0, 0.01);
         for (int loads = int(pick(1, 3)); loads--;) {
             double width = pick_log(0.001, 0.1), start = pick(0, 1 - 1.5 * width);
             evenly(bytes, start, start + width);
         }
     }},
    {"grew, then stopped",
     [](double bytes) { evenly(bytes, 0, pick(0.2, 0.8)), backdrop(bytes, 1); }},
    {"vector that stopped", [](double) { fill<Vector>(0, pick_log(0.001, 0.25), doubled() / 8); }},
    {"pool that stopped", [](double) { arena(0, pick_log(0.001, 0.25), doubled(), 256, 2); }},
    {"first-in, first-out cache",
     [](double bytes) { cache(bytes, pick_log(0.01, 0.75), false, wave(1, 0)); }},
    {"randomly evicting cache",
     [](double bytes) { cache(bytes, pick_log(0.01, 0.25), true, wave(1, 0)); }},
    {"cache over many stacks",
     [](double bytes) {
         stack_count = pick_log(4, 300), cache(bytes, pick_log(0.02, 0.6), false, wave(1, 0));
     }},
    {"table that fills up",
     [](double bytes) {
         stream(bytes, [mean = pick_log(0.02, 0.2)] { return exponential(mean); });
     }},
    {"batches",
     [](double bytes) { sawtooth(bytes, pick_log(2.5, 100), std::min(pick_log(0.05, 2), 1.0)); }},
    {"daily load",
     [](double bytes) {
         cache(bytes, pick_log(0.005, 0.05), true, wave(pick_log(2, 60), pick(0.3, 1.5)));
     }},
    {"queue that wanders", [](double bytes) { random_walk(bytes, false); }},
    {"pool that wanders", [](double bytes) { random_walk(bytes, true); }},
    {"reloaded table",
     [](double bytes) {
         replace(int(pick_log(3, 100)), [=](double) { return bytes * uniform(0.7, 1.3); });
     }},
    {"buffer for the largest request",
     [](double bytes) {
         replace(1000, [=, spread = pick(0.2, 1)](double held) {
             double size = std::lognormal_distribution<>(log(bytes / 10), spread)(generator);
             return size > held ? size : 0;
         });
     }},
    {"workers that warm up",
     [](double bytes) { evenly(4 * bytes, 0, pick_log(0.01, 0.5) / lifespan); }},
};
