#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "runtime/cpu/loaded_kernel.h"
#include "runtime/cpu/workspace.h"
#include "runtime/format/artifact.h"
#include "runtime/format/numbers.h"
#include "runtime/format/operands.h"

namespace veritune {

class Offload;

/// Over all the trips of the loops around it.
struct StepTime {
  int64_t launches = 0;
  double seconds = 0;
};

double total_seconds(const std::vector<StepTime>& steps);

/// For each of the model's kernels, the sum over its steps of their medians in some runs.
std::vector<StepTime> kernel_totals(const format::ModelT& model,
                                    const std::vector<std::vector<StepTime>>& runs);

/// An artifact, ready to run. A run changes nothing in it, so runs from several threads overlap,
/// and each heeds its own thread's CancellationScope. A child of `fork` may go on using it, unless
/// it runs on an accelerator.
class Module {
 public:
  /// An artifact for an accelerator is refused on any device or driver but the one that checked it;
  /// `self_tested` makes it ready for another.
  Module(std::shared_ptr<const Artifact> artifact, std::shared_ptr<Workspace> workspace);
  /// 0 threads means one for each available processor.
  explicit Module(std::shared_ptr<const Artifact> artifact, int threads = 0)
      : Module(std::move(artifact), std::make_shared<Workspace>(threads)) {}

  /// Does the work of `run_in_order` on another device.
  using Delegate = std::function<std::vector<Tensor>(std::span<const Tensor>,
                                                     std::vector<StepTime>*, const Shape& lengths)>;
  Module(std::shared_ptr<const Artifact> artifact, Delegate delegate);

  ~Module();

  const std::shared_ptr<const Artifact>& artifact() const { return artifact_; }
  const format::ModelT& model() const { return artifact_->model(); }
  const Signature& inputs() const { return inputs_; }
  const Signature& outputs() const { return outputs_; }
  /// Here and below, an open model takes lengths within its domain. Without any, it has those of
  /// its answer. These two throw UnsupportedError if a tensor would be too large.
  Signature inputs(const Shape& lengths) const;
  Signature outputs(const Shape& lengths) const;

  /// If `times` is given, it receives the time of each of the artifact's steps. On an accelerator
  /// that means waiting for each, which slows the run. Throws InputError if the inputs fail one of
  /// the model's requirements.
  NamedTensors run(const NamedTensors& inputs, std::vector<StepTime>* times = nullptr) const;

  /// The same with tensors in the order of the signatures, whose types they have. If any is on a
  /// GPU, so are the outputs. An output that starts with an input lies where `place` says, which
  /// spares a copy if that is where the input lies.
  using Placer = std::function<Tensor(const Port& output, const Tensor& input)>;
  std::vector<Tensor> run_in_order(std::span<const Tensor> inputs,
                                   std::vector<StepTime>* times = nullptr,
                                   const Shape& lengths = {}, const Placer& place = nullptr) const;

  /// One run for each list of inputs. A run that is refused has no outputs.
  struct Runs {
    std::vector<std::vector<Tensor>> outputs;
    std::string refusal;  ///< the first
  };
  Runs run_each(std::span<const std::vector<Tensor>> inputs, std::vector<StepTime>* times = nullptr,
                const Shape& lengths = {}) const;

  /// Like `run_in_order`, into tensors of the caller's. This and `watch` take no delegate.
  void run_into(std::span<const Tensor> inputs, std::span<const Tensor> outputs,
                const Shape& lengths = {}) const;

  /// Sees a step's arguments and then its result, in this process's memory, after each launch.
  using Watcher = std::function<void(size_t step, std::span<void* const> operands)>;
  void watch(std::span<const Tensor> inputs, const Watcher& watcher) const;

 private:
  class Run;

  /// All that follows from a run's lengths. It is kept, since the next run often has the same.
  struct Sizes {
    struct Launch {
      std::vector<ByteRange> operands;
      Shape lengths;
      int64_t tasks = 0;
      int64_t scratch = 0;
    };
    std::optional<Shape> lengths;
    format::Numbers numbers{{}, {}};
    std::vector<Launch> launches;  ///< for each step
    int64_t scratch = 0;
    Signature inputs;
    Signature outputs;
  };

  ObjectPool<Sizes>::Lease sizes_for(const Shape& lengths) const;
  format::Numbers numbers_for(const Shape& lengths) const;
  std::vector<Tensor> run_on_gpu(std::span<const Tensor> inputs, std::vector<StepTime>* times,
                                 const Shape& lengths) const;

  std::shared_ptr<const Artifact> artifact_;
  std::shared_ptr<Workspace> workspace_;
  Delegate delegate_;
  Signature inputs_;
  Signature outputs_;
  std::vector<std::optional<LoadedKernel>> kernels_;  ///< absent for one on the accelerator
  mutable ObjectPool<Sizes> sizes_;
  std::unique_ptr<Offload> offload_;
};

}  // namespace veritune
