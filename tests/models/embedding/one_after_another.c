/* usage: one_after_another WEIGHTS TEXT...
 * Prints the continuation of each text on a line. They all share one context. */
#include "check.h"
#include "tiny_text.h"

static int print(void* file, const char* text, size_t length) { return fwrite(text, length, 1, file) != 1; }

int main(int argc, char** argv) {
  static tiny_weights weights;
  tiny_context* context;
  tiny_tokenizer* tokenizer;
  tiny_chat* chat;
  const tiny_chat_options options = {.max_tokens = 12};
  CHECK(tiny_weights_load_file(&weights, argv[1], NULL) == TINY_OK);
  CHECK(tiny_context_create(&weights, NULL, &context, NULL) == TINY_OK);
  CHECK(tiny_tokenizer_create(&weights, &tokenizer, NULL) == TINY_OK);
  CHECK(tiny_chat_create(tokenizer, context, &options, &chat, NULL) == TINY_OK);
  for (int i = 2; i < argc; ++i)
    CHECK(tiny_chat_complete(chat, argv[i], print, stdout, NULL, NULL) == TINY_OK && putchar('\n'));
  tiny_chat_destroy(chat);
  tiny_tokenizer_destroy(tokenizer);
  tiny_context_destroy(context);
  tiny_weights_close(&weights);
  return 0;
}
