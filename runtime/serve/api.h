// Routes requests, and answers those that do not run the model.
#pragma once

#include "runtime/serve/gate.h"
#include "runtime/serve/service.h"

#include <mutex>
#include <semaphore>

namespace fh::serving {

class Api {
public:
  /// The service must outlive it.
  Api(std::string model_name, Service& service, Gate gate);

  /// Answers requests until the connection ends. One that is past the limit gets a single error. Any thread
  /// may call this.
  void serve(Connection& connection, bool is_past_limit);

private:
  void route(const RequestHead& head, Connection& connection);
  bool answer_get(const RequestHead& head, Connection& connection);
  Service::Work accept(const std::string& path, Connection& connection);
  std::string metrics();
  void count(int status);

  std::string model_name_;
  std::time_t start_time_ = std::time(nullptr);
  Service& service_;
  Gate gate_;
  /// Only a few requests are parsed at once, since each takes many times its size in memory, and processor
  /// time that the model could use.
  std::counting_semaphore<> readers_{4};
  std::atomic<int64_t> connections_ = 0;
  std::mutex mutex_;
  std::map<int, int64_t> responses_;
};

} // namespace fh::serving
