/* usage: chats WEIGHTS
 * Several chats share a context of parrot.cpp, which says what stands between the bytes 2 and 3. */
#include "check.h"
#include "parrot_text.h"

#include <string.h>

enum { CHATS = 5 };

typedef struct heard {
  char text[64];
  parrot_chat* asked; /* If it is set, the sink sends this chat a message, once. */
} heard;

static int collect(void* data, const char* text, size_t length) {
  heard* own = data;
  strncat(own->text, text, length);
  if (own->asked == NULL) return 0;
  heard inner = {"", NULL};
  CHECK(parrot_chat_send(own->asked, "\2inner\3", collect, &inner, NULL, NULL) == PARROT_OK);
  CHECK(strcmp(inner.text, "inner") == 0);
  own->asked = NULL;
  return 0;
}

static void check_encoding(const parrot_tokenizer* tokenizer) {
  int32_t tokens[8];
  size_t count;
  CHECK(parrot_tokenizer_encode(tokenizer, "<end>", 5, tokens, 8, &count, NULL) == PARROT_OK && count == 1);
  CHECK(parrot_tokenizer_encode_text(tokenizer, "<end>", 5, tokens, 8, &count, NULL) == PARROT_OK &&
        count == 5);
}

/* There are three slots, so that three replies advance at once, and two wait. */
static void check_many_at_once(parrot_chat** chats) {
  heard replies[CHATS] = {{"", NULL}};
  for (int i = 0; i < CHATS; ++i) {
    const char text[] = {(char)('A' + i), 2, (char)('a' + i), '1', '2', '3', '4', 3, 0};
    CHECK(parrot_chat_start(chats[i], text, collect, &replies[i], NULL) == PARROT_OK);
  }
  CHECK(parrot_chat_start(chats[0], "again", collect, NULL, NULL) == PARROT_BAD_ARGUMENT);
  for (int has_ended = 0; !has_ended;) CHECK(parrot_chat_step(chats[0], &has_ended, NULL) == PARROT_OK);
  CHECK(strcmp(replies[2].text, "c1234") == 0 && replies[3].text[0] == 0);
  for (int i = CHATS - 1; i >= 0; --i) {
    CHECK(parrot_chat_finish(chats[i], NULL, NULL) == PARROT_OK);
    CHECK(replies[i].text[0] == 'a' + i && strcmp(replies[i].text + 1, "1234") == 0);
  }
  CHECK(parrot_chat_finish(chats[0], NULL, NULL) == PARROT_BAD_ARGUMENT);
}

static int finish_other(void* data, const char* text, size_t length) {
  (void)text;
  (void)length;
  CHECK(parrot_chat_finish(data, NULL, NULL) == PARROT_OK);
  return 1;
}

/* A sink finishes the very reply that the application is waiting for. */
static void check_finishing_twice(parrot_chat* chat, parrot_chat* other) {
  heard reply = {"", NULL};
  CHECK(parrot_chat_start(other, "X\2b\3", finish_other, chat, NULL) == PARROT_OK);
  CHECK(parrot_chat_send(chat, "Y\2a longer reply\3", collect, &reply, NULL, NULL) == PARROT_BAD_ARGUMENT);
  CHECK(strcmp(reply.text, "a longer reply") == 0);
  CHECK(parrot_chat_finish(other, NULL, NULL) == PARROT_OK);
}

/* Each text goes to the slot that has been idle longest, which needs a copy of the prefix from another. */
static void check_shared_prefix(parrot_chat* chat) {
  for (int last = 'a'; last < 'e'; ++last) {
    const char text[] = {2, 'x', 'y', (char)last, 3, 11, 0};
    heard reply = {"", NULL};
    CHECK(parrot_chat_complete(chat, text, collect, &reply, NULL, NULL) == PARROT_OK);
    CHECK(strncmp(reply.text, "xy", 2) == 0 && reply.text[2] == last && reply.text[3] == 0);
  }
}

static void check_history(parrot_chat* chat, parrot_chat* other) {
  const parrot_chat_message given[] = {{"user", "\2an old <end>\3"}, {"assistant", "Yes"}};
  CHECK(parrot_chat_set_history(chat, given, 2, NULL) == PARROT_OK);
  heard reply = {"", other};
  CHECK(parrot_chat_send(chat, "Say it", collect, &reply, NULL, NULL) == PARROT_OK);
  CHECK(strcmp(reply.text, "an old <end>") == 0 && reply.asked == NULL);
  const parrot_chat_message* history;
  size_t count;
  CHECK(parrot_chat_history(chat, &history, &count, NULL) == PARROT_OK && count == 4);
  CHECK(strcmp(history[3].role, "assistant") == 0 && strcmp(history[3].content, reply.text) == 0);
}

static void check_options(const parrot_tokenizer* tokenizer, parrot_context* context) {
  const char* stops[] = {"77"};
  const parrot_chat_options options = {.stops = stops, .stop_count = 1, .schema = "{\"type\": \"array\"}"};
  parrot_chat* chat;
  parrot_ending ending;
  heard reply = {"", NULL};
  CHECK(parrot_chat_create(tokenizer, context, &options, &chat, NULL) == PARROT_OK);
  CHECK(parrot_chat_send(chat, "\2{7,577]\3", collect, &reply, &ending, NULL) == PARROT_OK);
  CHECK(strcmp(reply.text, "[7,5") == 0 && ending == PARROT_END_STOP);
  /* A chat may be destroyed in the middle of a reply. */
  CHECK(parrot_chat_start(chat, "\2[]\3", collect, &reply, NULL) == PARROT_OK);
  parrot_chat_destroy(chat);
}

/* The entry that the chats share has no function of its own, but it has a number. */
static void check_batch_entry_is_refused(parrot_context* context) {
  int refused = 0;
  for (int entry = 0; entry < 16; ++entry) {
    parrot_message message = {""};
    (void)parrot_call(context, entry, NULL, NULL, NULL, NULL, &message);
    refused += strstr(message.text, "is for several sequences") != NULL;
  }
  CHECK(refused == 1);
}

int main(int argc, char** argv) {
  static parrot_weights weights;
  parrot_context* context;
  parrot_tokenizer* tokenizer;
  parrot_chat* chats[CHATS];
  CHECK(argc == 2 && parrot_weights_load_file(&weights, argv[1], NULL) == PARROT_OK);
  CHECK(parrot_context_create(&weights, NULL, &context, NULL) == PARROT_OK);
  CHECK(parrot_tokenizer_create(&weights, &tokenizer, NULL) == PARROT_OK);
  for (int i = 0; i < CHATS; ++i)
    CHECK(parrot_chat_create(tokenizer, context, NULL, &chats[i], NULL) == PARROT_OK);
  check_batch_entry_is_refused(context);
  check_encoding(tokenizer);
  check_options(tokenizer, context);
  check_shared_prefix(chats[0]);
  check_many_at_once(chats);
  CHECK(parrot_state_reset(context, NULL) == PARROT_OK);
  check_history(chats[0], chats[1]);
  CHECK(parrot_chat_set_history(chats[2], NULL, 0, NULL) == PARROT_OK);
  CHECK(parrot_chat_set_history(chats[3], NULL, 0, NULL) == PARROT_OK);
  check_finishing_twice(chats[2], chats[3]);
  for (int i = 0; i < CHATS; ++i) parrot_chat_destroy(chats[i]);
  parrot_tokenizer_destroy(tokenizer);
  parrot_context_destroy(context);
  parrot_weights_close(&weights);
  return 0;
}
