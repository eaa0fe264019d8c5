/* Runs the llama.cpp libraries that llama-bench is linked with, so that the build which is timed is checked.
 *
 *   llama_probe                        prints the CPU features that they were built for
 *   llama_probe MODEL.gguf TOKEN...    writes the last token's logits to stdout, as f32 */
#include <llama.h>
#include <stdio.h>
#include <stdlib.h>

enum { MAX_TOKENS = 512 };

static int fail(const char* message) {
  fprintf(stderr, "llama_probe: %s\n", message);
  return 1;
}

int main(int argc, char** argv) {
  llama_backend_init();
  if (argc == 1) return puts(llama_print_system_info()) < 0;

  llama_token tokens[MAX_TOKENS];
  const int count = argc - 2;
  if (count < 1 || count > MAX_TOKENS) return fail("give 1 to 512 tokens");
  for (int i = 0; i < count; ++i) tokens[i] = atoi(argv[i + 2]);

  struct llama_model* model = llama_model_load_from_file(argv[1], llama_model_default_params());
  if (model == NULL) return fail("cannot load the model");
  struct llama_context_params settings = llama_context_default_params();
  settings.n_ctx = MAX_TOKENS;
  settings.n_threads = settings.n_threads_batch = 2;
  /* llama.cpp's flash attention may sum in f16, which is too coarse for a reference. */
  settings.flash_attn_type = LLAMA_FLASH_ATTN_TYPE_DISABLED;
  struct llama_context* context = llama_init_from_model(model, settings);
  if (context == NULL || llama_decode(context, llama_batch_get_one(tokens, count)) != 0)
    return fail("cannot run the model");

  const size_t vocabulary = (size_t)llama_vocab_n_tokens(llama_model_get_vocab(model));
  return fwrite(llama_get_logits_ith(context, -1), sizeof(float), vocabulary, stdout) != vocabulary;
}
