// The one thread that runs the model. The threads of connections hand it replies, and wait for their pieces.
#pragma once

#include "runtime/generate/reply.h"
#include "runtime/serve/options.h"

#include <condition_variable>
#include <mutex>
#include <thread>

namespace fh::serving {

class Engine {
public:
  Engine(host::TokenConsumer model, const Options& options);
  Engine(const Engine&) = delete;
  Engine& operator=(const Engine&) = delete;
  /// No job may be left.
  ~Engine();

  const host::TokenEntry& next() const { return scheduler_.next(); }

  /// What a reply has done since its last update.
  struct Update {
    size_t reply;
    std::vector<host::Reply::Piece> pieces;
    std::optional<host::Ending> ending;
    int64_t reused_tokens;
  };

  /// While a job exists, only the engine's thread touches its replies.
  class Job {
  public:
    /// Throws an ApiError if the queue has no room. Unless it `streams`, its thread is woken only at the end.
    Job(Engine& engine, std::vector<host::Reply*> replies, bool streams);
    Job(const Job&) = delete;
    Job& operator=(const Job&) = delete;
    /// Ends the replies that are left, and waits until the engine has let go of them.
    ~Job();

    /// Gives the updates that have come, which after `patience` may be none. Throws a reply's failure.
    std::vector<Update> wait(std::chrono::milliseconds patience);

  private:
    friend class Engine;

    Engine& engine_;
    std::vector<host::Reply*> replies_; ///< One that has ended is null.
    bool streams_;
    std::chrono::steady_clock::time_point arrival_ = std::chrono::steady_clock::now();
    // The engine's mutex guards these.
    std::condition_variable changed_;
    std::vector<Update> updates_;
    std::exception_ptr failure_;
    bool is_scheduled_ = false;
    bool has_token_ = false;
    bool is_cancelled_ = false;
    bool is_released_ = false;
  };

  struct Statistics {
    int64_t slots = 0;
    int64_t running = 0;
    int64_t unfinished = 0; ///< These are the replies that run or wait.
    int64_t steps = 0;
    int64_t fed_tokens = 0;
    int64_t prompt_tokens = 0;
    int64_t reused_tokens = 0;
    int64_t generated_tokens = 0;
    int64_t first_tokens = 0;
    double first_token_seconds = 0;
  };
  Statistics statistics() const;

private:
  void run();
  void schedule(Job& job);
  void collect(Job& job);
  void finish(host::Reply*& reply);

  host::Scheduler scheduler_;
  int64_t capacity_;
  mutable std::mutex mutex_;
  std::condition_variable has_work_;
  std::vector<Job*> jobs_;
  Statistics statistics_;
  bool is_stopping_ = false;
  std::thread thread_;
};

} // namespace fh::serving
