#include "tests/runtime/core/run_on_team.h"

#include <atomic>
#include <filesystem>
#include <set>
#include <thread>

namespace fh::test {
namespace {

auto thread_count() {
  using std::filesystem::directory_iterator;
  return std::distance(directory_iterator("/proc/self/task"), directory_iterator());
}

TEST_CASE("every task runs once, and sees the whole phase before it") {
  const TestTeam team(GENERATE(1, 2, 3, 7));
  const std::vector<int64_t> counts{1, 0, 2, 97, 3, 3, 0, 0, 1000, 7, 8, 1, 1};
  for (int call = 0; call < 30; ++call) {
    std::vector<std::vector<int>> runs;
    runs.reserve(counts.size());
    for (const int64_t count : counts) runs.emplace_back(count);
    std::atomic<int> faults = 0;
    team.run([&](fh_worker* worker) {
      for (std::vector<int>& phase : runs) {
        for_each_task(worker, std::ssize(phase), [&](int64_t task) { ++phase.at(task); });
        if (std::count(phase.begin(), phase.end(), 1) != std::ssize(phase)) ++faults;
      }
    });
    REQUIRE(faults == 0);
  }
}

TEST_CASE("a worker takes its own share in order, then others' from the back") {
  const TestTeam team(3);
  const int64_t active = GENERATE(0, 1);
  std::vector<int64_t> claimed;
  team.run([&](fh_worker* worker) {
    if (team.index_of(worker) == active)
      for_each_task(worker, 8, [&](int64_t task) { claimed.push_back(task); });
    else
      worker->barrier(worker);
  });
  using Tasks = std::vector<int64_t>;
  CHECK(claimed == (active == 0 ? Tasks{0, 1, 2, 5, 4, 3, 7, 6} : Tasks{3, 4, 5, 7, 6, 2, 1, 0}));
}

TEST_CASE("the caller is worker 0, and returns after every worker has left the code") {
  const TestTeam team(4);
  std::vector<std::thread::id> threads(4);
  team.run([&](fh_worker* worker) {
    worker->barrier(worker);
    if (team.index_of(worker) > 0) std::this_thread::sleep_for(std::chrono::milliseconds(5));
    threads.at(team.index_of(worker)) = std::this_thread::get_id();
  });
  CHECK(threads[0] == std::this_thread::get_id());
  CHECK(std::set(threads.begin(), threads.end()).size() == 4);
  CHECK(std::count(threads.begin(), threads.end(), std::thread::id()) == 0);
}

TEST_CASE("no wake-up is lost when workers fall asleep at barriers and between calls") {
  const TestTeam team(2);
  int64_t total = 0;
  for (int call = 0; call < 100; ++call) {
    const std::chrono::microseconds around_the_spin_limit(300 + 4 * call);
    team.run([&](fh_worker* worker) {
      if (team.index_of(worker) == call % 2) std::this_thread::sleep_for(around_the_spin_limit);
      for_each_task(worker, 1, [&](int64_t) { ++total; });
    });
    std::this_thread::sleep_for(around_the_spin_limit);
  }
  CHECK(total == 100);
}

TEST_CASE("a team starts only the threads that were asked for") {
  // A joined thread may stay listed for a moment, so the count can fall but must not rise.
  const auto before = thread_count();
  const TestTeam alone(1);
  alone.run([](fh_worker* worker) { worker->barrier(worker); });
  CHECK(thread_count() <= before);

  fh_team* team = nullptr;
  fh_message message;
  CHECK(fh_team_create(GENERATE(0, -1, FH_MAX_THREADS + 1), &team, &message) == FH_BAD_ARGUMENT);
  CHECK_THAT(message.text, contains("outside 1..1024"));
  CHECK(team == nullptr);
}

} // namespace
} // namespace fh::test
