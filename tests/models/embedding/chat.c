/* usage: chat WEIGHTS TEXT MESSAGE...
 * Prints the tokens of TEXT, its continuation, and the reply to each message, a line each. */
#include "check.h"
#include "tiny_text.h"

#include <string.h>

static int print(void* file, const char* text, size_t length) { return fwrite(text, length, 1, file) != 1; }

static int stop(void* calls, const char* text, size_t length) {
  (void)text, (void)length;
  return ++*(int*)calls;
}

static void parallel_for(void* pool, int count, void (*task)(void*, int), void* data) {
  (void)pool;
#pragma omp parallel for num_threads(3)
  for (int i = 0; i < count; ++i) task(data, i);
}

static void print_tokens(const tiny_tokenizer* tokenizer, const char* text) {
  int32_t tokens[64];
  char back[64];
  size_t count, length;
  tiny_message message;
  CHECK(tiny_tokenizer_encode(tokenizer, "\xFF", 1, tokens, 64, &count, &message) == TINY_REFUSED);
  CHECK(strstr(message.text, "UTF-8") != NULL);
  CHECK(tiny_tokenizer_encode(tokenizer, text, strlen(text), NULL, 0, &count, NULL) == TINY_REFUSED);
  CHECK(count <= 64 &&
        tiny_tokenizer_encode(tokenizer, text, strlen(text), tokens, count, &count, NULL) == TINY_OK);
  CHECK(tiny_tokenizer_decode(tokenizer, tokens, count, back, strlen(text), &length, NULL) == TINY_REFUSED);
  CHECK(tiny_tokenizer_decode(tokenizer, tokens, count, back, length + 1, &length, NULL) == TINY_OK);
  CHECK(strcmp(back, text) == 0);
  for (size_t i = 0; i < count; ++i) printf("%d%c", tokens[i], i + 1 < count ? ' ' : '\n');
}

int main(int argc, char** argv) {
  static tiny_weights weights;
  tiny_context* context;
  tiny_tokenizer* tokenizer;
  tiny_chat* chat;
  tiny_ending ending;
  tiny_message message;
  CHECK(tiny_weights_load_file(&weights, argv[1], NULL) == TINY_OK);
  const tiny_options on_a_pool = {.threads = 4, .parallel_for = parallel_for};
  CHECK(tiny_context_create(&weights, &on_a_pool, &context, NULL) == TINY_OK);
  CHECK(tiny_tokenizer_create(&weights, &tokenizer, NULL) == TINY_OK);
  print_tokens(tokenizer, argv[2]);

  tiny_chat_options options = {.temperature = -1, .top_k = 20, .seed = 5, .max_tokens = 12};
  CHECK(tiny_chat_create(tokenizer, context, &options, &chat, &message) == TINY_BAD_ARGUMENT && chat == NULL);
  CHECK(strstr(message.text, "temperature") != NULL);
  options.temperature = 3;
  CHECK(tiny_chat_create(tokenizer, context, &options, &chat, NULL) == TINY_OK);
  CHECK(tiny_chat_complete(chat, argv[2], print, stdout, &ending, NULL) == TINY_OK);
  CHECK(ending == TINY_END_MAX_TOKENS && putchar('\n'));
  int calls = 0;
  CHECK(tiny_chat_complete(chat, argv[2], stop, &calls, &ending, NULL) == TINY_OK);
  CHECK(ending == TINY_END_BY_SINK && calls == 1);
  tiny_chat_destroy(chat);

  CHECK(tiny_chat_create(tokenizer, context, &options, &chat, NULL) == TINY_OK);
  char long_message[500] = "";
  memset(long_message, 'a', sizeof long_message - 1);
  CHECK(tiny_chat_send(chat, long_message, print, stdout, NULL, &message) == TINY_REFUSED);
  CHECK(strstr(message.text, "over the context") != NULL);
  /* Between the turns another chat uses the context, or the application does. */
  tiny_chat* other;
  CHECK(tiny_chat_create(tokenizer, context, &options, &other, NULL) == TINY_OK);
  for (int i = 3; i < argc; ++i) {
    CHECK(tiny_chat_send(chat, argv[i], print, stdout, NULL, NULL) == TINY_OK && putchar('\n'));
    CHECK((i % 2 ? tiny_chat_send(other, "Quite a secret", stop, &calls, NULL, NULL)
                 : tiny_state_reset(context, NULL)) == TINY_OK);
  }
  tiny_chat_destroy(other);
  tiny_chat_destroy(chat);
  tiny_tokenizer_destroy(tokenizer);
  tiny_context_destroy(context);
  tiny_weights_close(&weights);
  return 0;
}
