#include <adverb/runtime/event.hpp>
#include <adverb/runtime/internal/virtual_time.hpp>
#include <adverb/runtime/run_on.hpp>
#include <adverb/runtime/stop.hpp>
#include <adverb/runtime/when.hpp>

#include "mail_queue.hpp"

namespace adverb::detail {
namespace {

/// It has its mail items from the start, so that neither the stop nor the reply can run out of
/// memory.
struct remote_call {
  void reply() noexcept { mail_queue::of(caller).accept(reply_mail); }

  mailbox caller = reactor::current().mailbox();
  std::unique_ptr<mail_item> reply_mail = make_mail([this] { finished.set(); });
  std::exception_ptr exception;
  event finished;  ///< The caller's reactor's.
  event stopped;   ///< The other reactor's.
};

task<void> host(std::shared_ptr<remote_call> call, task<void> work) {
  try {
    // The work comes last, so that it never starts if there is no memory for both.
    auto race = when_any(call->stopped.wait(), std::move(work));
    co_await race;
  } catch (...) {
    call->exception = std::current_exception();
  }
  call->reply();
}

void start_hosting(const std::shared_ptr<remote_call>& call, task<void> work) noexcept {
  try {
    reactor::current().spawn(host(call, std::move(work)));
  } catch (const std::bad_alloc&) {
    call->exception = std::current_exception();
    call->reply();
  }
}

}  // namespace

error reactor_is_gone(const mailbox& target) {
  constexpr literal operation = "run on another reactor";
  if (mail_queue::of(target).is_inherited()) return inherited_error(operation);
  return error{errc::closed, operation}.with_cause("it is gone");
}

task<result<void>> run_task_on(mailbox target, task<void> work) {
  const activity doing{"run on another reactor"};
  co_await describe_as{doing};
  promise_base* const self = co_await this_promise{};
  const bool stopped = co_await stop_requested();
  if (stopped) co_return error{errc::cancelled, "run on another reactor"};
  const auto call = std::make_shared<remote_call>();
  if (in_virtual_time() && &mail_queue::of(target) != &mail_queue::of(call->caller)) {
    co_return error{errc::unsupported, "run on another reactor"}.with_cause(
        "a simulation has only one reactor");
  }
  std::unique_ptr<mail_item> stop = make_mail([call] { call->stopped.set(); });
  const bool posted = target.post(
      [call, work = std::move(work)]() mutable { start_hosting(call, std::move(work)); });
  if (!posted) co_return reactor_is_gone(target);

  result<void> finished = co_await call->finished.wait();
  if (!finished) {
    mail_queue::of(target).accept(stop);
    const stop_boundary unstoppable{*self, duration::max()};
    finished = co_await call->finished.wait();
  }
  if (call->exception) std::rethrow_exception(std::exchange(call->exception, nullptr));
  co_return finished;
}

}  // namespace adverb::detail
