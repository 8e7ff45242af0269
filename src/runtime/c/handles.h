// What the C library's handles stand for, and what its calls share.
#pragma once

#include "runtime/c/veritune.h"
#include "runtime/module.h"
#include "support/cancellation.h"
#include "support/default_floats.h"
#include "support/os/pages.h"
#include "tensor/seed.h"

struct veritune_model {
  /// What a model shares with its handles for other shapes.
  struct Loaded {
    std::vector<std::shared_ptr<veritune::Module>> variants;
    std::vector<std::string> warnings;
    veritune::Seeds seeds;
  };

  std::shared_ptr<Loaded> loaded;
  const veritune::Module* module;
  std::optional<veritune::Shape> lengths;  ///< nothing while its shapes are open
  veritune::Signature input_types = {};
  veritune::Signature output_types = {};
  std::vector<veritune_port> inputs = {};
  std::vector<veritune_port> outputs = {};
};

struct veritune_token {
  std::atomic<bool> is_cancelled = false;
};

namespace veritune::c {

inline thread_local std::string last_error;

template <class Work>
veritune_status guarded(Work work) noexcept {
  const auto fail = [](veritune_status status, const char* why) {
    last_error = why;
    return status;
  };
  try {
    const DefaultFloats floats;
    work();
    return VERITUNE_OK;
  } catch (const InputError& error) {
    return fail(VERITUNE_BAD_INPUT, error.what());
  } catch (const UnsupportedError& error) {
    return fail(VERITUNE_BAD_INPUT, error.what());
  } catch (const CheckError& error) {
    return fail(VERITUNE_WRONG_RESULT, error.what());
  } catch (const Cancelled&) {
    return fail(VERITUNE_CANCELLED, "the run was cancelled");
  } catch (const std::exception& error) {
    return fail(VERITUNE_FAILURE, message_of(error));
  }
}

/// Their text and their shapes stay where they are.
std::vector<veritune_port> describe_ports(const Signature& ports);

/// One for each of the model's inputs.
InputShapes shapes_from(const veritune_model& model, const int64_t* const* given);

/// The variant that takes these shapes, and its lengths for them.
std::pair<const Module*, Shape> variant_for(const veritune_model& model, const InputShapes& shapes);

std::vector<Tensor> borrow_buffers(const Signature& ports, const void* const* buffers);

/// Kernels take only 1 for true, so bools are copied.
std::vector<Tensor> with_plain_bools(std::vector<Tensor> inputs);

}  // namespace veritune::c
