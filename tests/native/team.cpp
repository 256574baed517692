// Works the pool of csrc/team.cpp from several callers at once, for ThreadSanitizer to watch.
#include "team.h"

#include <chrono>
#include <cstdlib>
#include <thread>
#include <vector>

namespace {

void call_often(int caller) {
  for (int round = 0; round < 300; ++round) {
    std::vector<int> calls(1 + (round * 7 + caller) % 6);  // teams grow and shrink
    int* const counts = calls.data();
    const auto work = [](const void* given, int member) {
      ++(*static_cast<int* const*>(given))[member];
    };
    hsiforge::run_team(calls.size(), work, &counts);
    for (int count : calls) {
      if (count != 1) std::abort();
    }
    // Long enough for the helpers to stop spinning and sleep.
    if (round % 20 == 0) std::this_thread::sleep_for(std::chrono::milliseconds(2));
  }
}

}  // namespace

int main() {
  std::vector<std::thread> callers;
  for (int caller = 0; caller < 3; ++caller) callers.emplace_back(call_often, caller);
  call_often(3);
  for (std::thread& caller : callers) caller.join();
}
