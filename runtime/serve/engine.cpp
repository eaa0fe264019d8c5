#include "runtime/serve/engine.h"

#include "runtime/serve/api_error.h"

#include <algorithm>

namespace fh::serving {

Engine::Engine(host::TokenConsumer model, const Options& options)
    : scheduler_(std::move(model), options.snapshots), capacity_(scheduler_.slot_count() + options.queue),
      statistics_{.slots = scheduler_.slot_count()}, thread_([this] { run(); }) {}

Engine::~Engine() {
  {
    const std::scoped_lock lock(mutex_);
    is_stopping_ = true;
  }
  has_work_.notify_one();
  thread_.join();
}

Engine::Statistics Engine::statistics() const {
  const std::scoped_lock lock(mutex_);
  return statistics_;
}

Engine::Job::Job(Engine& engine, std::vector<host::Reply*> replies, bool streams)
    : engine_(engine), replies_(std::move(replies)), streams_(streams) {
  const std::scoped_lock lock(engine_.mutex_);
  if (std::ssize(replies_) > engine_.capacity_)
    throw ApiError(400, "the slots and the queue hold only " + std::to_string(engine_.capacity_) + " replies",
                   {}, "n");
  if (engine_.statistics_.unfinished + std::ssize(replies_) > engine_.capacity_)
    throw ApiError(429, "the queue is full; try again soon", "queue_full");
  engine_.jobs_.push_back(this);
  engine_.statistics_.unfinished += std::ssize(replies_);
  engine_.has_work_.notify_one();
}

Engine::Job::~Job() {
  std::unique_lock lock(engine_.mutex_);
  is_cancelled_ = true;
  changed_.wait(lock, [this] { return is_released_; });
}

std::vector<Engine::Update> Engine::Job::wait(std::chrono::milliseconds patience) {
  std::unique_lock lock(engine_.mutex_);
  changed_.wait_for(lock, patience, [this] { return is_released_ || (streams_ && !updates_.empty()); });
  if (failure_) std::rethrow_exception(failure_);
  return std::exchange(updates_, {});
}

void Engine::schedule(Job& job) {
  job.is_scheduled_ = true;
  try {
    for (host::Reply* reply : job.replies_)
      if (!reply->ending) scheduler_.add(*reply);
  } catch (const std::exception&) {
    job.failure_ = std::current_exception();
  }
}

void Engine::finish(host::Reply*& reply) {
  scheduler_.remove(*reply);
  --statistics_.unfinished;
  reply = nullptr;
}

void Engine::collect(Job& job) {
  for (size_t number = 0; number < job.replies_.size(); ++number) {
    host::Reply*& reply = job.replies_[number];
    if (reply == nullptr) continue;
    if (reply->failure) job.failure_ = reply->failure;
    Update update{number, reply->take_pieces(), reply->ending, reply->reused_tokens};
    if (update.pieces.empty() && !update.ending) continue;
    const auto count =
        std::ranges::count_if(update.pieces, [](const auto& piece) { return piece.token.has_value(); });
    statistics_.generated_tokens += count;
    if (count == reply->length()) {
      statistics_.prompt_tokens += reply->prompt_length;
      statistics_.reused_tokens += reply->reused_tokens;
    }
    if (!std::exchange(job.has_token_, true)) {
      ++statistics_.first_tokens;
      statistics_.first_token_seconds +=
          std::chrono::duration<double>(std::chrono::steady_clock::now() - job.arrival_).count();
    }
    if (update.ending) finish(reply);
    job.updates_.push_back(std::move(update));
  }
  for (host::Reply*& reply : job.replies_)
    if (reply != nullptr && (job.is_cancelled_ || job.failure_)) finish(reply);
  job.is_released_ = std::ranges::count(job.replies_, nullptr) == std::ssize(job.replies_);
  if (job.is_released_ || (job.streams_ && !job.updates_.empty())) job.changed_.notify_one();
}

void Engine::run() {
  std::unique_lock lock(mutex_);
  while (true) {
    has_work_.wait(lock, [this] { return is_stopping_ || !jobs_.empty(); });
    if (is_stopping_) return;
    for (Job* job : jobs_) {
      if (!job->is_scheduled_) schedule(*job);
      collect(*job);
    }
    std::erase_if(jobs_, [](const Job* job) { return job->is_released_; });
    statistics_.running = scheduler_.running_count();
    statistics_.fed_tokens = scheduler_.fed_tokens();
    if (scheduler_.is_idle()) continue;
    ++statistics_.steps;
    lock.unlock();
    scheduler_.step();
    lock.lock();
  }
}

} // namespace fh::serving
