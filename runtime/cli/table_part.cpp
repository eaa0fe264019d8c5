#include "runtime/cli/parts.h"
#include "runtime/train/table_predictions.h"

namespace fh::host {

const CsvPart fh_table_part = CsvPart::of<training::TableData, training::TablePredictions>();

} // namespace fh::host
