#include <adverb/runtime/internal/rare_state.hpp>
#include <adverb/runtime/log.hpp>
#include <adverb/runtime/reactor.hpp>
#include <adverb/verbs/internal/device_events.hpp>

#include <atomic>
#include <bit>
#include <cstdint>

namespace adverb::detail {
namespace {

const void* subject_of(const ibv_async_event& event) noexcept {
  switch (event.event_type) {
    case IBV_EVENT_CQ_ERR: return event.element.cq->cq_context;
    case IBV_EVENT_SRQ_ERR: return event.element.srq->srq_context;
    case IBV_EVENT_QP_LAST_WQE_REACHED:
    case IBV_EVENT_QP_FATAL:
    case IBV_EVENT_QP_REQ_ERR:
    case IBV_EVENT_QP_ACCESS_ERR:
    case IBV_EVENT_COMM_EST: return event.element.qp->qp_context;
    default: return nullptr;
  }
}

bool concerns_port(ibv_event_type type) noexcept {
  return type == IBV_EVENT_PORT_ACTIVE || type == IBV_EVENT_PORT_ERR ||
         type == IBV_EVENT_LID_CHANGE || type == IBV_EVENT_PKEY_CHANGE ||
         type == IBV_EVENT_SM_CHANGE || type == IBV_EVENT_CLIENT_REREGISTER ||
         type == IBV_EVENT_GID_CHANGE;
}

}  // namespace

device_event device_event::copy_of(const ibv_async_event& event) noexcept {
  return {event.event_type, subject_of(event),
          concerns_port(event.event_type) ? event.element.port_num : 0};
}

void log_port_event(std::string_view device_name, const device_event& event) noexcept {
  if (!concerns_port(event.type)) return;
  log(error{event.type == IBV_EVENT_PORT_ERR ? errc::device_failure : errc::system, "watch"}
          .with_peer(device_name)
          .with_cause("port {} reported: {}", event.port, ibv_event_type_str(event.type)));
}

void* new_identity() noexcept {
  // Far from the addresses and small numbers that a host gives its own objects.
  static constinit std::atomic<std::uintptr_t> last = std::uintptr_t{0xad7e} << 48U;
  return std::bit_cast<void*>(++last);
}

device_events::subscription device_events::subscribe(handler on_event) {
  subscription made = std::make_shared<const handler>(on_event);
  const std::scoped_lock lock{mutex_};
  std::erase_if(subscribers_, [](const subscriber& each) { return each.on_event.expired(); });
  subscribers_.push_back({reactor::current().mailbox(), made});
  return made;
}

void device_events::publish(const device_event& event) noexcept try {
  const std::scoped_lock lock{mutex_};
  for (const subscriber& each : subscribers_) {
    each.home.post([on_event = each.on_event, event] {
      if (const subscription alive = on_event.lock()) (*alive)(event);
    });
  }
} catch (const std::bad_alloc&) {
  note_rare_state("no memory for a device event");
}

}  // namespace adverb::detail
