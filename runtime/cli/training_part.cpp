#include "runtime/cli/parts.h"

namespace fh::host {

const TrainingPart fh_training_part = {train, predict};

} // namespace fh::host
