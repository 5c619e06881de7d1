#include <adverb/runtime/event.hpp>
#include <adverb/runtime/run_on.hpp>
#include <adverb/runtime/stop.hpp>
#include <adverb/runtime/when.hpp>

namespace adverb::detail {
namespace {

struct remote_call {
  mailbox caller = reactor::current().mailbox();
  std::exception_ptr exception;
  event finished;  ///< The caller's reactor's.
  event stopped;   ///< The other reactor's.
};

task<void> host(std::shared_ptr<remote_call> call, task<void> work) {
  try {
    auto race = when_any(std::move(work), call->stopped.wait());
    co_await race;
  } catch (...) {
    call->exception = std::current_exception();
  }
  call->caller.post([call] { call->finished.set(); });
}

}  // namespace

error reactor_is_gone() {
  return error{errc::closed, "run on another reactor"}.with_cause("it is gone");
}

task<result<void>> run_task_on(mailbox target, task<void> work) {
  const activity doing{"run on another reactor"};
  co_await describe_as{doing};
  const bool stopped = co_await stop_requested();
  if (stopped) co_return error{errc::cancelled, "run on another reactor"};

  const auto call = std::make_shared<remote_call>();
  const bool posted = target.post([call, work = std::move(work)]() mutable {
    reactor::current().spawn(host(call, std::move(work)));
  });
  if (!posted) co_return reactor_is_gone();

  result<void> finished = co_await call->finished.wait();
  if (!finished) {
    target.post([call] { call->stopped.set(); });
    finished = co_await shield(duration::max(), call->finished.wait());
  }
  if (call->exception) std::rethrow_exception(std::exchange(call->exception, nullptr));
  co_return finished;
}

}  // namespace adverb::detail
