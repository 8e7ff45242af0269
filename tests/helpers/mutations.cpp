#include "helpers/mutations.h"

#include <sys/resource.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <csignal>

#include "helpers/models.h"
#include "helpers/running.h"

namespace veritune::testing {
namespace {

using loop::Block;
using loop::Compute;
using loop::For;
using loop::If;
using loop::Load;
using loop::Op;
using loop::Statement;
using loop::Store;

/// A mutation that changes one field of one kind of statement.
template <class Kind, class Change>
Mutation edit(std::string name, Change change) {
  return {std::move(name), [change](Statement& statement, loop::Function&, const Kernel&) {
            auto* kind = std::get_if<Kind>(&statement.kind);
            return kind != nullptr && change(*kind);
          }};
}

template <class Kind>
Mutation shift(std::string name, Affine Kind::* field, int64_t amount) {
  return edit<Kind>(std::move(name), [=](Kind& kind) {
    kind.*field += amount;
    return true;
  });
}

/// Replaces a store by several statements.
template <class Replace>
Mutation replace_store(std::string name, Replace replace) {
  return {std::move(name),
          [replace](Statement& statement, loop::Function& function, const Kernel& kernel) {
            const auto* store = std::get_if<Store>(&statement.kind);
            if (store == nullptr) return false;
            statement.kind = If{{}, replace(*store, function, kernel), {}};
            return true;
          }};
}

Block with_second_store(const Store& store, loop::Buffer buffer, int64_t index) {
  return {{store}, {Store{{buffer, index}, store.value}}};
}

/// Rounds one factor of a product to an 11-bit significand, as TF32 does, by Veltkamp's splitting.
/// With one of `factors`, it is a term of a plain sum. Not of a maximum: any shift gives a right
/// Softmax.
Mutation narrow(std::string name, size_t operand, size_t factors) {
  return {std::move(name), [=](Statement& statement, loop::Function& function, const Kernel&) {
            const auto* found = std::get_if<Compute>(&statement.kind);
            if (found == nullptr || found->operands.back() != found->to ||
                found->op != (factors == 1 ? Op::add : Op::fma) ||
                function.registers[found->to].dtype != DType::float32) {
              return false;
            }
            Compute term = *found;
            const loop::Register x = term.operands[operand];
            const loop::Register first = function.registers.size();
            function.registers.resize(first + 4, loop::RegisterType(function.registers[x]));
            term.operands[operand] = first + 3;
            statement.kind = If{{},
                                {{loop::Literal{first, Scalar::of(0x1p13F + 1)}},
                                 {Compute{first + 1, Op::mul, {x, first}}},
                                 {Compute{first + 2, Op::sub, {first + 1, x}}},
                                 {Compute{first + 3, Op::sub, {first + 1, first + 2}}},
                                 {term}},
                                {}};
            return true;
          }};
}

bool keep_operand(Compute& compute, size_t operand) {
  compute = {compute.to, Op::max, {compute.operands[operand], compute.operands[operand]}};
  return true;
}

std::vector<Mutation> make_mutations() {
  return {
      shift("loop ends early", &For::end, -1),
      shift("loop ends late", &For::end, 1),
      shift("loop starts late", &For::begin, 1),
      edit<If>("guard off by one",
               [](If& branch) { return surely_at_most(0, branch.guards[0].extent -= 1); }),
      edit<If>("dropped tail",
               [](If& branch) {
                 branch.then.clear();
                 return true;
               }),
      edit<Store>("dropped lane", [](Store& store) { return --store.to.active > 0; }),
      edit<Compute>("dropped term",
                    [](Compute& term) {
                      return term.operands.back() == term.to &&
                             keep_operand(term, term.operands.size() - 1);
                    }),
      edit<Compute>("dropped clamp",
                    [](Compute& clamp) {
                      return (clamp.op == Op::max || clamp.op == Op::min) &&
                             clamp.operands.back() != clamp.to && keep_operand(clamp, 0);
                    }),
      edit<Load>("wrong stride",
                 [](Load& load) {
                   if (load.from.index.is_constant()) return false;
                   load.from.index += Affine::variable(load.from.index.terms().back().variable);
                   return true;
                 }),
      edit<Load>("wrong element",
                 [](Load& load) {
                   load.from.index += 1;
                   return true;
                 }),
      narrow("narrowed term", 0, 1),
      narrow("narrowed first operand", 0, 2),
      narrow("narrowed second operand", 1, 2),
      replace_store("no store", [](auto&&...) { return Block(); }),
      replace_store("write past the end",
                    [](const Store& store, const loop::Function& function, const Kernel& kernel) {
                      return with_second_store(store, function.result(),
                                               element_count(kernel.enclosing));
                    }),
      replace_store("write to an input",
                    [](const Store& store, auto&&...) { return with_second_store(store, 0, 0); }),
      replace_store("crash",
                    [](const Store& store, auto&&...) {
                      return with_second_store(store, 0, int64_t{1} << 58);
                    }),
      edit<For>("hang",
                [](For& repeated) {
                  repeated.step = 0;
                  return true;
                }),
  };
}

std::vector<Statement*> statements_of(loop::Function& function) {
  std::vector<Statement*> all;
  loop::for_each_statement(function.body, [&](Statement& statement) { all.push_back(&statement); });
  return all;
}

std::vector<Statement*> sites_of(const Mutation& mutation, loop::Function& function,
                                 const Kernel& kernel) {
  loop::Function spare;
  spare.dtypes = function.dtypes;
  spare.registers = function.registers;
  std::vector<Statement*> sites = statements_of(function);
  std::erase_if(sites, [&](const Statement* statement) {
    Statement copy = *statement;
    return !mutation.apply(copy, spare, kernel);
  });
  return sites;
}

std::vector<Mutation> make_open_mutations() {
  std::vector<Mutation> all;
  for (const int64_t by : {-1, 1}) {
    const std::string way = by < 0 ? " one less" : " one more";
    const auto move_mask = [by](loop::Address& at) {
      if (at.mask) *at.mask += by;
      return at.mask.has_value();
    };
    const auto move_guard = [by](std::vector<loop::Guard>& guards) {
      if (!guards.empty()) guards[0].extent += by;
      return !guards.empty();
    };
    all.insert(all.end(),
               {shift("end" + way, &For::end, by), shift("start" + way, &For::begin, by),
                shift("dividend or bound" + way, &loop::Let::left, by),
                edit<loop::Let>("other bound" + way,
                                [by](loop::Let& let) {
                                  if (let.op != loop::IndexOp::div) let.right += by;
                                  return let.op != loop::IndexOp::div;
                                }),
                edit<Load>("load's mask" + way, [=](Load& it) { return move_mask(it.from); }),
                edit<Store>("store's mask" + way, [=](Store& it) { return move_mask(it.to); }),
                edit<Load>("load's guard" + way, [=](Load& it) { return move_guard(it.guards); }),
                edit<If>("branch" + way, [=](If& it) { return move_guard(it.guards); })});
  }
  all.push_back(edit<For>("dropped tail", [](For& tail) {
    tail.body.clear();
    return true;
  }));
  return all;
}

bool agree(const Kernel& open, const format::CodeT& original, const format::CodeT& mutant,
           const Shape& lengths) {
  const Kernel kernel = specialized(open, lengths);
  constexpr size_t margin = 4096;
  constexpr float unwritten = 12345;
  Random random(99);
  for (const double deviation : {0.2, 0.2, 0.5, 0.5, 1.0, 1.0, 3.0, 3.0}) {
    if (open.is_open() && deviation != 1) continue;  // there are many lengths instead
    const std::vector<Tensor> arguments = normal_inputs(random, kernel.graph, deviation);
    std::vector<float> expected(element_count(kernel.enclosing) + 2 * margin, unwritten);
    std::vector<float> actual = expected;
    launch(original, arguments, &expected[margin], lengths);
    launch(mutant, arguments, &actual[margin], lengths);
    const auto close = [](float a, float b) { return std::abs(a - b) <= 1e-5 * std::abs(b); };
    if (!std::ranges::equal(actual, expected, close)) return false;
  }
  return true;
}

}  // namespace

const std::vector<Mutation>& mutations() {
  static const std::vector<Mutation> all = make_mutations();
  return all;
}

const std::vector<Mutation>& open_mutations() {
  static const std::vector<Mutation> all = make_open_mutations();
  return all;
}

const Mutation& mutation_named(const std::string& name) {
  return mutations().at(std::ranges::find(mutations(), name, &Mutation::name) -
                        mutations().begin());
}

size_t count_sites(const Mutation& mutation, const loop::Function& function, const Kernel& kernel) {
  loop::Function copy = function;
  return sites_of(mutation, copy, kernel).size();
}

void mutate(const Mutation& mutation, size_t site, loop::Function& function, const Kernel& kernel) {
  mutation.apply(*sites_of(mutation, function, kernel).at(site), function, kernel);
}

bool changes_result(const Kernel& kernel, const format::CodeT& original,
                    const format::CodeT& mutant, const std::vector<Shape>& lengths) {
  const pid_t child = fork();
  ensure(child >= 0, "the test can fork");
  if (child == 0) {
    const rlimit no_core{0, 0};
    setrlimit(RLIMIT_CORE, &no_core);
    std::signal(SIGSEGV, SIG_DFL);
    // Processor time, so that a busy machine does not look like a hang.
    const itimerval limit{{}, {1, 0}};
    try {
      for (const Shape& own : lengths) {
        setitimer(ITIMER_VIRTUAL, &limit, nullptr);
        if (!agree(kernel, original, mutant, own)) _exit(1);
      }
    } catch (const format::Trapped&) {
      _exit(0);  // such a run is done again with fixed shapes
    }
    _exit(0);
  }
  int status = 0;
  waitpid(child, &status, 0);
  return status != 0;
}

}  // namespace veritune::testing
