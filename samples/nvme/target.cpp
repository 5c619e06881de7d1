#include "nvme/target.hpp"

#include <new>

#include "common/accept_loop.hpp"
#include "nvme/admin_queue.hpp"
#include "nvme/io_queue.hpp"

namespace nvme {

using adverb::errc;
using adverb::error;
using adverb::result;
using adverb::task;

target::target(const disk& exported, const adverb::reactor_group& cores, target_options options)
    : cores_(cores),
      options_(std::move(options)),
      subsystem_({options_.nqn, exported.shape(), options_.allowed_hosts}),
      admin_disk_(exported) {
  while (core_disks_.size() < cores.size()) core_disks_.emplace_back(exported);
}

task<result<void>> target::serve(adverb::listener& listener) {
  const auto attend_one = std::bind_front(&target::attend, this);
  const auto take_all = [&](adverb::scope& queues) {
    return sample::take_requests(queues, listener, attend_one);
  };
  const result<void> served = co_await adverb::with_scope(take_all);
  const result<void> synced = co_await adverb::shield(adverb::duration::max(), admin_disk_.sync());
  co_return served ? synced : served;
}

task<void> target::attend(adverb::connection_request request) {
  std::variant<queue_request, rejection_reason> parsed =
      parse_queue_request(request.peer_private_data());
  if (std::holds_alternative<queue_request>(parsed) && !make_room())
    parsed = rejection_reason::no_resources;
  if (const auto* const reason = std::get_if<rejection_reason>(&parsed)) {
    log_rejection_("rejecting {}: {}", request.peer_address(),
                   *reason == rejection_reason::no_resources
                       ? "the limit of queues is reached"
                       : "it does not ask for an NVMe queue of a size that is served");
    static_cast<void>(request.reject(encode_rejection(*reason)));
    co_return;
  }
  auto own = places_.end();
  try {
    own = places_.emplace(places_.end());
    const queue_request asked = std::get<queue_request>(parsed);
    task<error> serving = asked.id == 0 ? serve_admin_queue(std::move(request), asked, *own)
                                        : serve_io_queue(std::move(request), asked, *own);
    const error ending = co_await serving;
    if (ending != errc::disconnected && ending != errc::cancelled) {
      sample::log("queue {}: {}", asked.id, ending);
    }
  } catch (const std::bad_alloc&) {
    log_no_memory_("out of memory: ending the queues that need more");
  }
  if (own != places_.end()) places_.erase(own);
}

bool target::make_room() noexcept {
  if (places_.size() < options_.max_queues) return true;
  for (queue_place& each : places_) {
    if (each.evicted.is_set() || each.serves_the_disk) continue;
    each.evicted.set();
    return true;
  }
  return false;
}

task<error> target::serve_admin_queue(adverb::connection_request request, queue_request asked,
                                      queue_place& own) {
  admin_queue commands{asked, options_.connect_timeout, subsystem_, own, admin_disk_};
  auto race = adverb::when_any(commands.serve(std::move(request)), own.evicted.wait());
  const auto ended = co_await race;
  co_return std::get<0>(ended.results);
}

task<error> target::serve_io_queue(adverb::connection_request request, queue_request asked,
                                   queue_place& own) {
  const std::size_t core = next_core_++ % cores_.size();
  const adverb::mailbox home = adverb::reactor::current().mailbox();
  subsystem::io_queue_entry entry{subsystem_, own};
  const auto on_core = [&]() -> task<result<void>> {
    io_queue commands{asked, options_.connect_timeout, core_disks_[core], home, entry};
    task<error> serving = commands.serve(std::move(request));
    const error ending = co_await serving;
    co_await commands.release_memory();
    co_return ending;
  };
  auto race = adverb::when_any(adverb::run_on(cores_[core], on_core), entry.until_dismissed(),
                               own.evicted.wait());
  const auto ended = co_await race;
  co_return std::get<0>(ended.results).error();
}

}  // namespace nvme
