#include <map>
#include <string>
#include <vector>

std::map<std::string, std::vector<int>> tally(const std::vector<std::string> &words) {
    std::map<std::string, std::vector<int>> places;
    for (const auto &word : words)
        places[word + "!"].push_back(places.size());
    return places;
}
