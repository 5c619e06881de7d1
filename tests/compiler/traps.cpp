// Prints which of the coroutine bugs in docs/compilers.md a compiler has. It needs no library:
//
//     g++ -std=c++20 -O2 tests/compiler/traps.cpp -o traps && ./traps

#include <algorithm>
#include <coroutine>
#include <cstddef>
#include <cstdio>
#include <exception>
#include <new>

namespace {

/// A coroutine that runs when it is told to. `try_out` frees its frame, even if the handle is
/// wrong.
struct job {
  struct promise_type {
    static void* operator new(std::size_t size) { return frame = ::operator new(size); }
    static void operator delete(void* /*frame*/) {}
    job get_return_object() { return {std::coroutine_handle<promise_type>::from_promise(*this)}; }
    std::suspend_always initial_suspend() { return {}; }
    std::suspend_always final_suspend() noexcept { return {}; }
    void return_void() {}
    void unhandled_exception() { std::terminate(); }
  };

  static inline void* frame = nullptr;
  std::coroutine_handle<> handle;
};

struct ready : std::suspend_never {
  bool await_resume() const { return true; }
};

/// What each coroutine below leaves at 0 when it is compiled correctly.
int balance = 0;
volatile bool yes = true;

struct owner {
  owner() { ++balance; }
  owner(const owner& /*other*/) { ++balance; }
  owner& operator=(const owner&) = delete;
  ~owner() { --balance; }
};

struct aggregate {
  owner member;
};

int must_not_run() { return ++balance; }
ready take(auto /*argument*/) { return {}; }
ready take_aggregate(aggregate /*argument*/ = {}) { return {}; }

struct gives_owner : std::suspend_never {
  owner await_resume() const { return {}; }
};

job await_in_a_condition() {
  if (co_await ready{}) co_return;
}

job await_on_a_conditional() { co_await (yes ? take(0) : take(must_not_run())); }

job await_in_an_arm() { const owner chosen = yes ? co_await gives_owner{} : owner{}; }

struct number {
  explicit number(int /*value*/) {}
};

job conditional_in_an_argument() { co_await take(yes ? number{0} : number{must_not_run()}); }

// std::max binds a reference to its argument, and it is such temporaries that are made too early.
job reference_in_a_conditional() { co_await take(yes ? 0 : std::max(must_not_run(), 0)); }

job reference_in_a_logical_operator() { take(co_await ready{} || std::max(must_not_run(), 0) > 0); }

job temporary_aggregate() {
  co_await take_aggregate();
  co_await take_aggregate({.member = {}});
}

job temporary_lambda() {
  const owner captured;
  co_await take([captured] {});
}

void try_out(const char* name, job (*trap)()) {
  balance = 0;
  const job made = trap();
  const bool can_run = made.handle.address() == job::frame;
  if (can_run) made.handle.resume();
  const bool correct = can_run && made.handle.done() && balance == 0;
  std::printf("%s: %s\n", name, correct ? "correct" : "MISCOMPILED");
  ::operator delete(job::frame);
}

}  // namespace

int main() {
  try_out("co_await in a condition", await_in_a_condition);
  try_out("co_await on ?:", await_on_a_conditional);
  try_out("co_await in an arm of ?:", await_in_an_arm);
  try_out("?: in an awaited call's argument", conditional_in_an_argument);
  try_out("a reference to a temporary in ?:", reference_in_a_conditional);
  try_out("a reference to a temporary in ||", reference_in_a_logical_operator);
  try_out("a temporary aggregate", temporary_aggregate);
  try_out("a temporary lambda", temporary_lambda);
}
