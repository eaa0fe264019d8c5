#include "runtime/core/internal.h"

#include <stdarg.h>
#include <stdio.h>

fh_status fh_fail(fh_message* message, fh_status status, const char* format, ...) {
  if (message == NULL) return status;
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(message->text, sizeof message->text, format, arguments);
  va_end(arguments);
  return status;
}
