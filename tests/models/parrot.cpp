// A language model that says what its prompt tells it to, so that a test can choose the reply. After the last
// byte 11 it repeats what follows the last byte 2. There, the bytes 3 to 8 stand for the first control
// tokens, which a client could not send as such, and of which the first ends the reply.
#include <fh/fh.h>

namespace {

using namespace fh;

constexpr int64_t script_begins = 2, first_stand_in = 3, last_stand_in = 8, reply_begins = 11,
                  first_control = 256;

void parrot(Model& m) {
  const int64_t context = m.settings().size("context", 2048);
  const Entry next = m.entry("next");
  const Tensor tokens = next.input("tokens", i32, {m.dim("chunk", {.max = 128})});
  const Dim past = m.dim("past", {.min = 0, .max = context - 1});
  const Dim length = past + tokens.extent(0);
  const State heard = m.root().state("heard", i32, {context});
  const Tensor extended = update(heard, tokens, 0, past);
  next.write(heard, extended);

  const Tensor text = slice(extended, 0, 0, length);
  const Tensor places = positions(text, 0);
  const auto last = [&](int64_t byte) { return max(where(text == byte, places, 0), 0); };
  const Tensor said = gather(text, last(script_begins) + 1 + max(places, 0) - last(reply_begins));
  const Tensor token = where((said >= first_stand_in) & (said <= last_stand_in),
                             said + (first_control - first_stand_in), said);
  const Tensor others = m.root().parameter("others", {first_control + 8}, Fill::constant(0));
  next.output("logits", where(positions(others, 0) == token, 30, others));
}

} // namespace

int main(int argc, char** argv) { return fh::describe(argc, argv, parrot); }
