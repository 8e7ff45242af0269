// Leaves and re-enters Python around long work.
#pragma once

#include <cxxabi.h>
#include <nanobind/nanobind.h>
#include <unistd.h>

#include <exception>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "ctrl_c.h"
#include "support/cancellation.h"
#include "support/default_floats.h"
#include "support/log.h"
#include "support/os/fork_lock.h"

namespace veritune::python {

/// Names in a model need not be UTF-8, and neither then are messages.
inline nanobind::str to_python(std::string_view text) {
  return nanobind::steal<nanobind::str>(
      PyUnicode_DecodeUTF8(text.data(), static_cast<Py_ssize_t>(text.size()), "backslashreplace"));
}

/// Gives up the GIL while it lives.
class WithoutGil {
 public:
  WithoutGil() : state_(PyEval_SaveThread()) {}
  WithoutGil(const WithoutGil&) = delete;
  WithoutGil& operator=(const WithoutGil&) = delete;
  ~WithoutGil() { retake(); }

  /// Calls `work` with the GIL.
  template <class Work>
  void interrupt(Work work) {
    retake();
    const OnExit release([] { PyEval_SaveThread(); });
    work();
  }

 private:
  /// An interpreter that is shutting down ends a daemon thread here, by unwinding its stack, which
  /// would abort the process. The thread waits for the end instead.
  void retake() {
    try {
      PyEval_RestoreThread(state_);
    } catch (const abi::__forced_unwind&) {
      while (true) pause();
    }
  }

  PyThreadState* state_;
};

/// Compiling, tuning or loading: work without the GIL, whose warnings become Python's, and which
/// Ctrl-C ends.
class Work {
 public:
  /// Setting `terminate` ends it too, with a CancelledError.
  explicit Work(const std::atomic<bool>* terminate = nullptr) : terminate_(terminate) {}

  template <class Function>
  auto run(Function function) {
    const CtrlC ctrl_c;
    const CancellationScope cancellation(ctrl_c.flag());
    std::optional<CancellationScope> termination;
    if (terminate_ != nullptr) termination.emplace(terminate_);
    try {
      auto result = [&] {
        WithoutGil released;
        released_ = &released;
        const ForkLockScope no_fork(true);
        const WarningScope scope([&](const std::string& warning) { warnings_.push_back(warning); });
        const DefaultFloats floats;
        return function();
      }();
      raise_warnings();
      return result;
    } catch (const Cancelled&) {
      raise_warnings();
      if (terminate_ != nullptr && *terminate_) raise_terminated();
      CtrlC::raise();
    } catch (...) {
      raise_warnings();
      throw;
    }
  }

  /// From inside `run`, on its thread, at a moment when no lock is held.
  template <class Function>
  void call_python(Function function) {
    const ForkLockScope may_fork(false);  // a thread that is forking holds the GIL
    released_->interrupt([&] {
      raise_warnings();
      function();
    });
  }

 private:
  [[noreturn]] static void raise_terminated() {
    const nanobind::object type =
        nanobind::module_::import_("veritune._errors").attr("CancelledError");
    PyErr_SetString(type.ptr(), "the run was cancelled, since `terminate` is set in its options");
    throw nanobind::python_error();
  }

  void raise_warnings() {
    if (warnings_.empty()) return;
    // A pending Ctrl-C would be raised inside `warn`, in place of the warning.
    const std::exception_ptr pending =
        PyErr_CheckSignals() != 0 ? std::make_exception_ptr(nanobind::python_error()) : nullptr;
    for (const std::string& warning : std::exchange(warnings_, {})) {
      nanobind::module_::import_("warnings")
          .attr("warn")(to_python(warning), nanobind::handle(PyExc_RuntimeWarning), 2);
    }
    if (pending) std::rethrow_exception(pending);
  }

  const std::atomic<bool>* terminate_;
  WithoutGil* released_ = nullptr;
  std::vector<std::string> warnings_;
};

}  // namespace veritune::python
