#include "runtime/cli/parts.h"
#include "runtime/cli/stop_requests.h"
#include "runtime/cli/weight_source.h"
#include "runtime/serve/completions.h"
#include "runtime/serve/embeddings.h"
#include "runtime/serve/listener.h"

#include <ostream>

namespace fh::host {
namespace {

std::unique_ptr<serving::Service> open_service(const Invocation& invocation,
                                               const serving::Options& options) {
  const WeightSource source(invocation);
  if (find_named(entries_of(invocation.model), "next") == nullptr) {
    TextEncoder encoder = source.read_encoder("embed");
    return std::make_unique<serving::Embeddings>(invocation.name, std::move(encoder), source.open_session());
  }
  language::Codec codec = source.read_codec();
  return std::make_unique<serving::Completions>(invocation.name, std::move(codec),
                                                TokenConsumer::of(source.open_session()), options);
}

} // namespace

void serve(const Invocation& invocation, const serving::Options& given) {
  serving::Options options = given;
  if (const char* key = std::getenv("FHC_API_KEY"); key != nullptr && !options.api_key && !options.is_open)
    options.api_key = key;
  if (options.api_key == "") throw UsageError("the API key is empty");
  const serving::Address address = serving::Address::resolve(options.host, options.port);
  if (!address.is_loopback() && !options.api_key && !options.is_open)
    throw UsageError("other machines can reach " + options.host +
                     "; give --api-key, or --no-api-key to let anyone in");

  // The port is taken first, so that a busy one is reported before the weights are packed.
  serving::Listener listener(address);
  const std::unique_ptr<serving::Service> service = open_service(invocation, options);
  serving::Api api(invocation.name, *service, serving::Gate(options, address.is_loopback()));

  const StopRequests stop_requests;
  invocation.console.err << "listening on " + listener.url() + "\n" << std::flush;
  listener.run(options, api, StopRequests::has_one);
}

const ServingPart fh_serving_part = {serve};

} // namespace fh::host
