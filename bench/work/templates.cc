#include <map>
#include <vector>

std::map<long, std::vector<int>> tally(const std::vector<long> &numbers) {
    std::map<long, std::vector<int>> places;
    for (long number : numbers)
        places[number].push_back(places.size());
    return places;
}
