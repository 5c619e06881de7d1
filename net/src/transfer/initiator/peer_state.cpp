#include "peer_state.hpp"

#include <adverb/net/address.hpp>
#include <adverb/runtime/internal/backoff.hpp>
#include <adverb/runtime/internal/out_of_memory.hpp>
#include <adverb/runtime/internal/rare_state.hpp>
#include <adverb/runtime/sleep.hpp>
#include <adverb/runtime/stop.hpp>
#include <adverb/runtime/when.hpp>
#include <adverb/verbs/internal/fabric_settings.hpp>

#include <algorithm>

#include "transfer/protocol/background.hpp"

namespace adverb::detail::transfers {

peer_state::peer_state(rail_settings its_settings, std::string its_address, region scratch,
                       node_id node)
    : settings(std::move(its_settings)),
      address(std::move(its_address)),
      scratch_(std::move(scratch)),
      node_(node) {}

task<result<transfer_peer>> peer_state::connect(rail_settings settings, std::string to) {
  const result<adverb::address> parsed = address::parse(to);
  const result<void> valid = parsed ? settings.check() : parsed.error();
  if (!valid) co_return valid.error().with_operation("connect");
  result<region> scratch = co_await settings.domain.allocate_async(1, access::read_target);
  if (!scratch) co_return scratch.error();
  promise_base* const own = co_await this_promise{};
  const auto self = make_counted<peer_state>(std::move(settings), parsed->to_string(),
                                             std::move(*scratch), own->adverb_stop_state().node);
  transfer_peer made{self};

  std::optional<error> failure;
  for (const route& way : routes_to(self->address, self->settings.sources)) {
    const counted_ptr<path> first = self->add_path(way);
    first->is_named = true;
    rail_connections ends;
    const result<void> connected =
        co_await self->connect_rail(*first, ends, self->settings.for_channel().retry_for);
    if (connected) {
      self->start_keeper(first, std::move(ends));
      failure.reset();
      break;
    }
    if (!failure || connected == errc::cancelled) failure = connected.error();
    // Once the engine has answered, other routes may have been started.
    if (self->sessions_ > 0) break;
    self->paths_.clear();
  }
  if (failure) co_return failure->with_operation("connect to").with_peer(self->address);

  const time_point deadline = deadline_after(self->settings.stall_limit);
  for (std::size_t i = 0; i < self->paths_.size(); ++i) {
    const counted_ptr<path> each = self->paths_[i];
    const result<void> tried = co_await with_timeout(deadline - now(), each->has_tried.wait());
    if (tried == errc::cancelled) co_return self->with_context(tried.error(), "connect to");
  }
  co_return made;
}

// Rails

counted_ptr<peer_state::path> peer_state::add_path(const route& way) {
  auto added = make_counted<path>();
  added->way = way;
  added->counters = {.address = way.address, .source = way.source};
  paths_.push_back(added);
  return added;
}

void peer_state::start_keeper(const counted_ptr<path>& along,
                              std::optional<rail_connections> first) {
  along->keeper = start_in_background(node_, keep(counted_ptr{this}, along, std::move(first)));
}

task<void> peer_state::keep(counted_ptr<peer_state> self, counted_ptr<path> along,
                            std::optional<rail_connections> ends) {
  const activity doing{"keep a rail to", &along->way.address};
  co_await describe_as{doing};
  backoff pauses;
  for (result<void> slept; slept; ends.reset()) {
    result<void> outcome;
    try {
      if (!ends) outcome = co_await self->connect_rail(*along, ends.emplace(), duration::zero());
      const time_point connected_at = now();
      if (outcome) outcome = co_await self->use_rail(*along, std::move(*ends));
      // A rail that keeps failing is backed off from like one that can't connect.
      if (now() - connected_at >= backoff::longest_pause) pauses = {};
    } catch (const std::bad_alloc&) {
      outcome = out_of_memory();
    }
    ends.reset();
    along->counters.last_error = outcome.error();
    along->has_tried.set();
    slept = co_await sleep_for(pauses.next_pause());
  }
  if (!along->is_retired) self->close(errc::closed);
}

task<result<void>> peer_state::connect_rail(path& along, rail_connections& ends,
                                            duration retry_for) {
  channel_options options = settings.for_channel();
  options.retry_for = retry_for;
  // A rail that has had RDMA waits for that to come back, since its fallback has TCP meanwhile.
  std::optional<transport> only = along.counters.transport;
  if (only != transport::rdma) only.reset();
  const std::uint64_t sessions_before = sessions_;
  result<void> outcome = co_await greet_owner(ends, along.way, options, only, initiator_);
  if (outcome) outcome = follow(along, ends.greeting, sessions_before);
  const std::uint64_t sessions_then = sessions_;
  if (outcome) outcome = co_await attach_queue_pair(ends, along.way, settings.for_queue_pair());
  if (!outcome) co_return outcome;
  if (closed || along.is_retired || sessions_ != sessions_then) co_return error{errc::closed};
  along.counters.transport = ends.link->transport();
  if (along.counters.transport == transport::rdma) add_fallback(along);
  co_return {};
}

task<error> peer_state::use_rail(path& along, rail_connections ends) {
  if (closed || session_ != std::pair{ends.greeting.run, ends.greeting.session})
    co_return errc::closed;
  rail own{std::move(ends),
           {along.counters, scratch_, settings.stall_limit,
            callback<>::to<&striper::on_room>(&stripes)}};
  const std::uint64_t run = session_.first;
  stripes.add(own);
  along.counters.is_connected = true;
  along.has_tried.set();
  try {
    const auto race = co_await when_any(own.connection().wait_closed(), own.link()->wait_closed(),
                                        requests.carry(*own.link()));
    const bool is_stopped = co_await stop_requested();
    // Before the channel is aborted, so that the owner hears of an orderly end.
    if (is_stopped && !along.is_retired) close(errc::closed);
    const result<void> channel_status = own.link() ? own.link()->status() : result<void>{};
    own.fail(channel_status ? std::get<2>(race.results) : channel_status.error());
    co_await until_destroyed(own.connection());
  } catch (const std::bad_alloc&) {
    own.fail(out_of_memory());
    own.connection().abort();
  }
  along.counters.is_connected = false;
  if (!closed) ++along.counters.failures;
  stripes.remove(own);
  // The owner takes requests in order. So this rail is dead there before any lost WRITE is given
  // new keys, or is reported as over.
  if (own.give_back_batches()) post({.kind = request_kind::fence, .run = run, .rail = own.id()});
  co_return own.connection().status().error();
}

void peer_state::close(const error& reason) noexcept {
  if (closed) return;
  closed = reason;
  requests.close(reason);
  for (rail& each : stripes.rails()) {
    each.connection().abort();
    each.link().reset();
  }
  stripes.wake_waiting();
  segments.clear();
  for (const counted_ptr<path>& each : paths_) {
    if (each->keeper) each->keeper->request_stop();
  }
}

void peer_state::post(const request& asked) noexcept try {
  requests.post(asked);
} catch (const std::bad_alloc&) {
  close(out_of_memory());
}

// Sessions and routes

result<void> peer_state::follow(const path& along, const welcome& greeting,
                                std::uint64_t sessions_before) {
  const std::pair told{greeting.run, greeting.session};
  if (sessions_ > 0 && told == session_) return {};
  const bool is_new_run = sessions_ == 0 || told.first != session_.first;
  const error other_engine = error{errc::refused}.with_cause("another engine listens there");
  // It may be older than the welcome that began the present session.
  if (closed || sessions_ != sessions_before || (is_new_run && !along.is_named))
    return other_engine;
  if (greeting.has_had_requests) {
    // The address leads back to an earlier session, whose requests are numbered further on.
    initiator_ = draw_random_id();
    return other_engine;
  }

  if (is_new_run) replace_routes(along, greeting);
  if (sessions_ > 0) note_rare_state(is_new_run ? "engine restarted" : "engine forgot its peer");
  const error reason =
      explain(is_new_run ? reply_status::other_run : reply_status::write_forgotten);
  for (rail& each : stripes.rails()) each.fail(reason);
  requests.start_session(reason);
  segments.clear();
  session_ = told;
  ++sessions_;
  return {};
}

void peer_state::replace_routes(const path& named, const welcome& greeting) {
  const std::vector<route> wanted =
      plan_routes({address, named.way.source}, greeting, settings.sources);
  std::erase_if(paths_, [&wanted](const counted_ptr<path>& each) {
    each->is_retired = !each->is_named && std::ranges::none_of(wanted, [&each](const route& way) {
      return way == each->way || over_tcp(way) == each->way;
    });
    if (each->is_retired && each->keeper) each->keeper->request_stop();
    return each->is_retired;
  });
  for (const route& way : wanted) keep_route(way, way.address == address);
}

void peer_state::keep_route(const route& way, bool is_named) {
  if (std::ranges::any_of(paths_, [&way](const auto& each) { return each->way == way; })) return;
  const counted_ptr<path> added = add_path(way);
  added->is_named = is_named;
  try {
    start_keeper(added, std::nullopt);
  } catch (const std::bad_alloc&) {
    paths_.pop_back();
    throw;
  }
}

void peer_state::add_fallback(const path& better) {
  const std::optional<route> way = over_tcp(better.way);
  const auto allowed = fabric_settings::from(settings.for_queue_pair());
  if (way && allowed && allowed->allows(transport::tcp)) keep_route(*way, better.is_named);
}

// Segments

task<result<std::pair<segment_identity, segment_keys>>> peer_state::ask_for_keys(request asked,
                                                                                 bool* was_sent) {
  const std::uint64_t rails_added = stripes.rails_added();
  result<reply> answer = co_await requests.call(asked, was_sent);
  if (!answer) co_return answer.error();
  if (closed) co_return *closed;
  const segment_identity identity{answer->run, answer->segment, answer->size, answer->allowed,
                                  answer->cpu_accessible};
  segment_keys keys{answer->address, std::move(answer->keys), rails_added};
  for (rail& each : stripes.rails()) {
    if (each.number <= rails_added && keys.find(each.id()) == nullptr)
      each.fail(error{errc::disconnected}.with_cause("the engine has ended the rail"));
  }
  segments.remember(*answer, keys, allows_mapping({address}));
  co_return std::pair{identity, std::move(keys)};
}

// Reports

bool peer_state::may_have_rdma() const noexcept {
  return std::ranges::any_of(paths_, [](const counted_ptr<path>& each) {
    return each->counters.transport == transport::rdma || each->way.address.starts_with("rdma://");
  });
}

std::vector<rail_counters> peer_state::counters() const {
  std::vector<rail_counters> all;
  all.reserve(paths_.size());
  for (const counted_ptr<path>& each : paths_) all.push_back(each->counters);
  return all;
}

error peer_state::with_context(const error& failure, literal operation) const noexcept try {
  error named = failure.with_operation(operation).with_peer(address);
  if (failure != errc::disconnected) return named;
  const auto telling = std::ranges::max_element(paths_, {}, [](const counted_ptr<path>& each) {
    return std::pair{each->counters.last_error.has_value(), !each->counters.is_connected};
  });
  const std::optional<error>& last = (*telling)->counters.last_error;
  return last ? named.with_remedy(fmt::format("a rail's last error was \"{}\"", *last)) : named;
} catch (const std::bad_alloc&) {
  return failure;
}

}  // namespace adverb::detail::transfers
