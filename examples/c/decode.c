/* Continues a list of tokens greedily: decode MODEL.vtm COUNT TOKEN...
 * `veritune.Decoder(folder).save("MODEL.vtm")` writes the artifact, from a float32 decoder. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <veritune.h>

enum { most_tokens = 8192, most_inputs = 3 };
static int64_t tokens[most_tokens], ones[most_tokens], positions[most_tokens];

static void require(veritune_status status) {
  if (status == VERITUNE_OK) return;
  fprintf(stderr, "%s\n", veritune_last_error());
  exit((int)status);
}

/* Feeds the tokens up to `total` that the state has not seen, and gives the likeliest next one. */
static int64_t next_token(const veritune_model* model, veritune_state* state, int64_t total) {
  const int64_t past = veritune_state_length(state);
  const int64_t fresh[] = {1, total - past};
  const int64_t all[] = {1, total};
  const void* inputs[most_inputs];
  const int64_t* shapes[most_inputs];
  const veritune_port* port;
  for (size_t i = 0; i < most_inputs && (port = veritune_input(model, i)) != NULL; ++i) {
    const int is_mask = strcmp(port->name, "attention_mask") == 0;
    inputs[i] = is_mask ? ones : (strcmp(port->name, "input_ids") == 0 ? tokens : positions) + past;
    shapes[i] = is_mask ? all : fresh;
  }
  require(veritune_state_run(state, inputs, shapes, NULL));

  const void* data;
  port = veritune_state_output(state, 0, &data);
  const float* logits = data;
  size_t best = 0;
  for (size_t token = 1; token < port->bytes / sizeof(float); ++token) {
    if (logits[token] > logits[best]) best = token;
  }
  return (int64_t)best;
}

int main(int count, char** words) {
  int64_t total = count - 3;
  const int64_t wanted = total > 0 ? strtol(words[2], NULL, 10) : 0;
  if (wanted < 1 || wanted > most_tokens - total) {
    fprintf(stderr, "usage: decode MODEL.vtm COUNT TOKEN..., with at most %d in all\n",
            most_tokens);
    return 2;
  }
  for (int64_t i = 0; i < most_tokens; ++i) {
    tokens[i] = i < total ? strtol(words[3 + i], NULL, 10) : 0;
    ones[i] = 1;
    positions[i] = i;
  }

  veritune_model* model;
  veritune_state* state;
  require(veritune_load(words[1], NULL, &model));
  if (veritune_input(model, most_inputs) != NULL) {
    fprintf(stderr, "the model takes more than tokens, a mask and positions\n");
    return 2;
  }
  require(veritune_state_new(model, &state));
  for (const int64_t end = total + wanted; total < end; ++total) {
    tokens[total] = next_token(model, state, total);
    printf("%lld\n", (long long)tokens[total]);
  }
  veritune_state_free(state);
  veritune_free(model);
  return 0;
}
