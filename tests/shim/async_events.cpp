// Injected asynchronous events. Only the kernel can make `async_fd` readable, so each event rides
// on a real one: the overrun of a completion queue that is made for the purpose.

#include <list>

#include "shim/internals.hpp"

namespace adverb::test::shim {
namespace {

struct carrier {
  ibv_pd* domain;
  ibv_cq* queue;
  ibv_qp* qp;
  ibv_async_event event;
};

struct carriers {
  /// Oldest first.
  std::list<carrier> waiting;
};

template <class Object>
Object* made(Object* object) {
  if (object == nullptr) die("cannot create the queues that raise an asynchronous event");
  return object;
}

void release(const carrier& used) {
  REAL(ibv_destroy_qp)(used.qp);
  REAL(ibv_destroy_cq)(used.queue);
  REAL(ibv_dealloc_pd)(used.domain);
}

void raise_on(ibv_context* context, const ibv_async_event& event) {
  ibv_pd* const domain = made(REAL(ibv_alloc_pd)(context));
  ibv_cq* const queue = made(REAL(ibv_create_cq)(context, 1, nullptr, nullptr, 0));
  const auto too_many = static_cast<std::uint32_t>(queue->cqe) + 1;
  ibv_qp_init_attr shape{
      .send_cq = queue, .recv_cq = queue, .cap = {1, too_many, 1, 1, 0}, .qp_type = IBV_QPT_RC};
  ibv_qp* const qp = made(REAL(ibv_create_qp)(domain, &shape));
  locked<carriers> {
  } -> waiting.push_back({domain, queue, qp, event});

  ibv_qp_attr state{.qp_state = IBV_QPS_INIT, .port_num = 1};
  int status = REAL(ibv_modify_qp)(
      qp, &state, IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS);
  for (std::uint32_t count = 0; count < too_many && status == 0; ++count) {
    ibv_recv_wr request{};
    ibv_recv_wr* bad = nullptr;
    status = provider_of(context).operations.post_recv(qp, &request, &bad);
  }
  // Whoever takes the event destroys the queue pair, and must wait until this call has returned.
  const locked<carriers> not_yet;
  state.qp_state = IBV_QPS_ERR;
  if (status != 0 || REAL(ibv_modify_qp)(qp, &state, IBV_QP_STATE) != 0)
    die("cannot raise an asynchronous event on this device");
}

/// Removes the carrier that owns `queue`. Overruns may come in any order, so it leaves with the
/// oldest event of its context.
std::optional<carrier> take_carrier(const ibv_cq* queue) {
  const locked<carriers> all;
  for (auto own = all->waiting.begin(); own != all->waiting.end(); ++own) {
    if (own->queue != queue) continue;
    for (auto older = std::make_reverse_iterator(own); older != all->waiting.rend(); ++older) {
      if (older->queue->context == queue->context) std::swap(older->event, own->event);
    }
    const carrier taken = *own;
    all->waiting.erase(own);
    return taken;
  }
  return std::nullopt;
}

}  // namespace

std::size_t inject_async_event(std::string_view device, ibv_event_type type, int port) {
  switch (type) {
    case IBV_EVENT_DEVICE_FATAL:
    case IBV_EVENT_PORT_ACTIVE:
    case IBV_EVENT_PORT_ERR:
    case IBV_EVENT_LID_CHANGE:
    case IBV_EVENT_PKEY_CHANGE:
    case IBV_EVENT_SM_CHANGE:
    case IBV_EVENT_CLIENT_REREGISTER:
    case IBV_EVENT_GID_CHANGE: break;
    default: die("only the events of a port or a device can be injected");
  }
  const std::vector<ibv_context*> contexts = contexts_of(device);
  for (ibv_context* const context : contexts)
    raise_on(context, {.element = {.port_num = port}, .event_type = type});
  return contexts.size();
}

void forget_async_events(const ibv_context* context) {
  locked<carriers> {
  } -> waiting.remove_if([context](const carrier& each) {
    if (each.queue->context != context) return false;
    release(each);
    return true;
  });
}

extern "C" int ibv_get_async_event(ibv_context* context, ibv_async_event* event) {
  const int status = REAL(ibv_get_async_event)(context, event);
  if (status != 0 || event->event_type != IBV_EVENT_CQ_ERR) return status;
  if (const std::optional<carrier> taken = take_carrier(event->element.cq)) {
    ibv_ack_async_event(event);
    release(*taken);
    *event = taken->event;
  }
  return 0;
}

}  // namespace adverb::test::shim
