/* Takes an artifact of a state that sums all the numbers that it has been given. */
#include <assert.h>
#include <string.h>
#include <veritune.h>

static veritune_status feed(veritune_state* state, int64_t count, const veritune_token* token) {
  static const float numbers[] = {1, 2, 4};
  const void* inputs[] = {numbers};
  const int64_t shape[] = {1, count};
  const int64_t* shapes[] = {shape};
  return veritune_state_run(state, inputs, shapes, token);
}

static float sum(const veritune_state* state) {
  const void* data;
  const veritune_port* port = veritune_state_output(state, 0, &data);
  assert(port->bytes == sizeof(float) && veritune_state_output(state, 1, NULL) == NULL);
  return *(const float*)data;
}

int main(int count, char** words) {
  veritune_model* model;
  veritune_state* first;
  veritune_state* second;
  assert(count == 2 && veritune_load(words[1], NULL, &model) == VERITUNE_OK);
  assert(veritune_input(model, 1) == NULL && veritune_output(model, 1) == NULL);
  assert(veritune_run(model, NULL, NULL) == VERITUNE_BAD_INPUT);
  assert(strstr(veritune_last_error(), "runs only in one") != NULL);
  assert(veritune_state_new(model, &first) == VERITUNE_OK);
  assert(veritune_state_new(model, &second) == VERITUNE_OK);
  veritune_free(model);

  assert(veritune_state_output(first, 0, NULL) == NULL);
  assert(feed(first, 3, NULL) == VERITUNE_OK && feed(first, 2, NULL) == VERITUNE_OK);
  assert(feed(second, 1, NULL) == VERITUNE_OK && sum(second) == 1 && sum(first) == 10);

  veritune_token* token = veritune_token_new();
  veritune_token_cancel(token);
  assert(feed(first, 3, token) == VERITUNE_CANCELLED &&
         feed(first, -1, NULL) == VERITUNE_BAD_INPUT);
  assert(veritune_state_truncate(first, 6) == VERITUNE_BAD_INPUT);
  assert(veritune_state_length(first) == 5 && sum(first) == 10);

  assert(veritune_state_truncate(first, 2) == VERITUNE_OK);
  assert(feed(first, 1, NULL) == VERITUNE_OK && sum(first) == 4);
  veritune_state_reset(first);
  assert(feed(first, 2, NULL) == VERITUNE_OK && sum(first) == 3);
  veritune_token_free(token);
  veritune_state_free(first);
  veritune_state_free(second);
  return 0;
}
