// Injected, rewritten and dropped rdma_cm events. Only the kernel can make a channel readable, so
// an injected event rides on a real one: that of a spare id which resolves the wildcard address.

#include <netinet/in.h>

#include <list>
#include <map>

#include "shim/internals.hpp"

namespace adverb::test::shim {
namespace {

/// An id that the program knows nothing of, and that ends with `owner` at the latest.
struct spare_id {
  rdma_cm_id* id;
  rdma_cm_id* owner;
  rdma_cm_event_type type = {};
  int status = 0;
  const rdma_cm_event* delivered = nullptr;
};

struct rule {
  const void* owner;
  rdma_cm_event_type kind;
  cm_rewrite change;
};

struct manager {
  std::map<rdma_cm_id*, cm_ids> ids;
  std::list<spare_id> spares;
  std::list<rule> rules;
  std::map<const void*, int> accept_errors;
};

int note_role(int status, rdma_cm_id* id, cm_ids role) {
  if (status == 0) locked<manager> {
    } -> ids[id] = role;
  return status;
}

template <class Predicate>
void destroy_spares(Predicate chosen) {
  std::vector<rdma_cm_id*> ended;
  locked<manager> {
  } -> spares.remove_if([&](const spare_id& each) {
    if (chosen(each)) ended.push_back(each.id);
    return chosen(each);
  });
  for (rdma_cm_id* const id : ended) REAL(rdma_destroy_id)(id);
}

bool turn_into_injected(rdma_cm_event& event) {
  const locked<manager> all;
  for (spare_id& each : all->spares) {
    if (each.id != event.id) continue;
    each.delivered = &event;
    event = {.id = each.owner, .event = each.type, .status = each.status};
    return true;
  }
  return false;
}

/// Whether it is one of a request that was dropped.
bool is_unwanted(const rdma_cm_event& event) {
  const locked<manager> all;
  for (const spare_id& each : all->spares) {
    if (each.id == event.id && each.type == RDMA_CM_EVENT_CONNECT_REQUEST) return true;
  }
  return false;
}

cm_rewrite take_rule(const rdma_cm_event& event) {
  const locked<manager> all;
  for (auto each = all->rules.begin(); each != all->rules.end(); ++each) {
    if (each->kind != event.event) continue;
    const cm_rewrite change = each->change;
    all->rules.erase(each);
    // Destroying the request's id would reject it.
    if (change.drop && event.event == RDMA_CM_EVENT_CONNECT_REQUEST)
      all->spares.push_back({event.id, event.listen_id, event.event});
    return change;
  }
  return {};
}

void rewrite(rdma_cm_event& event, const cm_rewrite& change) {
  event.event = change.type.value_or(event.event);
  event.status = change.status.value_or(event.status);
  if (change.no_private_data) {
    event.param.conn.private_data = nullptr;
    event.param.conn.private_data_len = 0;
  }
  if (change.error != 0) errno = change.error;
}

int take_accept_error() {
  const locked<manager> all;
  if (all->accept_errors.empty()) return 0;
  return all->accept_errors.extract(all->accept_errors.begin()).mapped();
}

}  // namespace

std::size_t inject_cm_event(cm_ids targets, rdma_cm_event_type type, int status) {
  if (type == RDMA_CM_EVENT_CONNECT_REQUEST) die("a connection request can't be injected");
  std::size_t count = 0;
  const locked<manager> all;
  for (const auto& [id, role] : all->ids) {
    if (role != targets) continue;
    rdma_cm_id* spare = nullptr;
    sockaddr_in wildcard{.sin_family = AF_INET};
    auto* const address = reinterpret_cast<sockaddr*>(&wildcard);
    if (rdma_create_id(id->channel, &spare, nullptr, RDMA_PS_TCP) != 0 ||
        REAL(rdma_resolve_addr)(spare, nullptr, address, 1000) != 0)
      die("cannot raise an rdma_cm event");
    all->spares.push_back({spare, id, type, status});
    ++count;
  }
  return count;
}

next_cm_event::next_cm_event(rdma_cm_event_type kind, const cm_rewrite& change) {
  locked<manager> { } -> rules.push_back({this, kind, change}); }

next_cm_event::~next_cm_event() {
  locked<manager> {
  } -> rules.remove_if([this](const rule& each) { return each.owner == this; });
}

bool next_cm_event::happened() const {
  const locked<manager> all;
  for (const rule& each : all->rules) {
    if (each.owner == this) return false;
  }
  return true;
}

next_accept_fails::next_accept_fails(int error) {
  locked<manager> { } -> accept_errors[this] = error; }
next_accept_fails::~next_accept_fails() {
  locked<manager> { } -> accept_errors.erase(this); }

bool next_accept_fails::happened() const {
  return !locked<manager> { } -> accept_errors.contains(this); }

extern "C" {

int rdma_get_cm_event(rdma_event_channel* channel, rdma_cm_event** event) {
  while (REAL(rdma_get_cm_event)(channel, event) == 0) {
    rdma_cm_event& taken = **event;
    if (!is_unwanted(taken)) {
      if (turn_into_injected(taken)) return 0;
      apply_zero_guid(taken);
      if (const cm_rewrite change = take_rule(taken); !change.drop) {
        rewrite(taken, change);
        return 0;
      }
    }
    REAL(rdma_ack_cm_event)(&taken);
  }
  return -1;
}

int rdma_ack_cm_event(rdma_cm_event* event) {
  rdma_cm_id* spare = nullptr;
  locked<manager> {
  } -> spares.remove_if([&](const spare_id& each) {
    if (event == nullptr || each.delivered != event) return false;
    spare = each.id;
    return true;
  });
  const int status = REAL(rdma_ack_cm_event)(event);
  if (spare != nullptr) REAL(rdma_destroy_id)(spare);
  return status;
}

int rdma_listen(rdma_cm_id* id, int backlog) {
  return note_role(REAL(rdma_listen)(id, backlog), id, cm_ids::listeners);
}

int rdma_connect(rdma_cm_id* id, rdma_conn_param* conn_param) {
  return note_role(REAL(rdma_connect)(id, conn_param), id, cm_ids::connections);
}

int rdma_accept(rdma_cm_id* id, rdma_conn_param* conn_param) {
  if (const int error = take_accept_error()) {
    errno = error;
    return -1;
  }
  return note_role(REAL(rdma_accept)(id, conn_param), id, cm_ids::connections);
}

int rdma_resolve_route(rdma_cm_id* id, int timeout_ms) {
  if (id->verbs != nullptr) begin(id->verbs, {verb::resolve_route});
  return REAL(rdma_resolve_route)(id, timeout_ms);
}

int rdma_destroy_id(rdma_cm_id* id) {
  locked<manager> {
  } -> ids.erase(id);
  destroy_spares([id](const spare_id& each) { return each.owner == id; });
  forget_hidden_device(id);
  return REAL(rdma_destroy_id)(id);
}

}  // extern "C"

}  // namespace adverb::test::shim
