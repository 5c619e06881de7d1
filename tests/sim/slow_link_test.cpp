#include "slow_link.hpp"

#include <cstring>
#include <functional>

#include "message_log.hpp"

namespace adverb::test {
namespace {

/// Messages, one-sided operations and grants side by side on one channel, and then its end.
class slow_channel {
 public:
  static task<> use(slow_link& link) {
    channel_listener door = must(co_await channel::listen("sim://server", link.any_options()));
    slow_channel one{link, co_await channels_to(door, link.any_options())};
    auto all = when_all(one.stream(0), one.stream(1),
                        several(link.run(), 2, &slow_channel::reach_across, &one));
    co_await all;
    co_await link.check_still_open(*one.ends_[0]);
    co_await one.end_with_data_on_its_way(link.run().below(2));
  }

 private:
  slow_channel(slow_link& link, channel_pair ends)
      : link_(link), run_(link.run()), ends_{std::move(ends.client), std::move(ends.server)} {}

  task<> stream(std::size_t from) {
    message_log log{run_};
    auto both = when_all(send_some(from, log), receive_all(1 - from, log));
    co_await both;
    log.close(true);
  }

  /// The shortest message is the last.
  task<> send_some(std::size_t from, message_log& log) {
    for (std::uint64_t left = run_.below(3); left > 0; --left) {
      const std::size_t size = run_.one_in(2) ? link_.large_size() : 8 + run_.below(4000);
      co_await send(from, log, size, link_.any_timeout(size));
    }
    co_await send(from, log, message_log::shortest, slow_link::no_timeout);
  }

  task<> send(std::size_t from, message_log& log, std::size_t size, duration timeout) {
    const registered_slice memory = run_.take(size);
    const std::size_t number = log.compose(memory.bytes());
    auto sending = run_.one_in(2) ? ends_[from]->send(memory) : ends_[from]->send(memory.bytes());
    const result<void> sent = co_await link_.attempt("send", std::move(sending), timeout);
    log.settle(number, sent);
    run_.retire(memory);
  }

  task<> receive_all(std::size_t at, message_log& log) {
    for (result<std::size_t> size = 0U;
         size ? *size != message_log::shortest : size == errc::timed_out;) {
      // Never twice in a row, so that every message gets through in the end.
      const duration timeout = size ? link_.any_timeout(link_.large_size()) : slow_link::no_timeout;
      task<result<std::size_t>> next =
          run_.one_in(2) ? receive_whole(at, log, timeout) : receive_into(at, log, timeout);
      size = co_await next;
    }
  }

  task<result<std::size_t>> receive_whole(std::size_t at, message_log& log, duration timeout) {
    const result<message> got = co_await link_.attempt("receive", ends_[at]->receive(), timeout);
    if (!got) co_return got.error();
    log.arrived(got->bytes());
    co_return got->size();
  }

  task<result<std::size_t>> receive_into(std::size_t at, message_log& log, duration timeout) {
    const registered_slice into = run_.take(slow_link::largest);
    auto receiving = run_.one_in(2) ? ends_[at]->receive(into) : ends_[at]->receive(into.bytes());
    result<std::size_t> size = co_await link_.attempt("receive", std::move(receiving), timeout);
    if (size) log.arrived(into.bytes().first(*size));
    // Wiping all of every buffer would take most of the run's time.
    run_.retire(into.slice(0, size ? *size : 256 * kib));
    co_return size;
  }

  task<> reach_across() {
    const std::size_t side = run_.below(2);
    channel& near = *ends_[side];
    channel& far = *ends_[1 - side];
    const bool writes = run_.one_in(2);
    const std::size_t size = link_.large_size();
    const registered_slice there = link_.filled(size, writes ? 0 : size | 1U);
    if (run_.one_in(2)) {
      const result<remote_slice> remote = far.describe(there);
      if (remote) co_await move(near, writes, there, *remote);
    } else if (result<grant> lent = far.expose(there.bytes(), any_access); lent) {
      auto both = when_all(borrow(near, writes, there, lent->remote()), revoke_early(*lent, size));
      co_await both;
    }
    run_.retire(there);
  }

  task<> borrow(channel& near, bool writes, registered_slice there, remote_slice remote) {
    co_await move(near, writes, there, remote);
    released_.push_back(remote);
    static_cast<void>(co_await link_.attempt("release", near.release(remote)));
  }

  task<> revoke_early(grant& lent, std::size_t size) {
    const remote_slice remote = lent.remote();
    static_cast<void>(co_await sleep_for(link_.moment_within(size / 2)));
    const result<void> revoked = co_await link_.attempt("revoke", lent.revoke());
    run_.check(!revoked || std::ranges::count(released_, remote) == 1, "revoke waits for release");
  }

  /// One WRITE or READ, or a bulk list of them.
  task<> move(channel& near, bool writes, registered_slice there, remote_slice remote) {
    const std::size_t size = there.size();
    const registered_slice here = link_.filled(size, writes ? size | 1U : 0);
    const duration timeout = link_.any_timeout(size);
    bool moved = false;
    if (run_.one_in(2)) {
      const std::size_t cut = run_.below(size);
      const std::array<transfer, 2> parts{
          {{here.slice(0, cut), remote.slice(0, cut)},
           {here.slice(cut, size - cut), remote.slice(cut, size - cut)}}};
      const std::span<const transfer> list{parts};
      task<result<void>> work = writes ? near.write(list) : near.read(list);
      moved = (co_await link_.attempt("a bulk transfer", std::move(work), timeout)).has_value();
    } else if (writes) {
      moved = (co_await link_.attempt("WRITE", near.write(here, remote), timeout)).has_value();
    } else {
      moved = (co_await link_.attempt("READ", near.read(here, remote), timeout)).has_value();
    }
    run_.check(!moved || holds(here.bytes(), size | 1U), "a READ brings every byte");
    run_.retire(here);
    if (!writes) co_return;
    const result<void> flushed = co_await link_.attempt("flush", near.flush(remote));
    run_.check(!flushed || !moved || holds(there.bytes(), size | 1U), "a WRITE brings every byte");
    run_.check(moved || std::ranges::count(there.bytes(), std::byte{}) == 0,
               "a stopped WRITE has let go of its source");
  }

  task<> end_with_data_on_its_way(std::size_t from) {
    message_log log{run_};
    auto both = when_all(send_and_leave(from, log), receive_to_the_end(1 - from, log));
    co_await both;
    log.close(true);
  }

  task<> send_and_leave(std::size_t from, message_log& log) {
    task<> last = send(from, log, link_.large_size(), slow_link::no_timeout);
    if (run_.one_in(2)) {
      co_await last;
      ends_[from].reset();
    } else {
      auto both = when_all(std::move(last), link_.attempt("close", ends_[from]->close()));
      co_await both;
    }
  }

  task<> receive_to_the_end(std::size_t at, message_log& log) {
    static_cast<void>(co_await receive_whole(at, log, slow_link::no_timeout));
    const result<message> more = co_await link_.attempt("the last receive", ends_[at]->receive(),
                                                        slow_link::no_timeout, errc::end_of_stream);
    run_.check(!more, "nothing follows the last message");
  }

  slow_link& link_;
  trial& run_;
  std::array<std::optional<channel>, 2> ends_;
  std::vector<remote_slice> released_;
};

/// Its reply is as long as the request's first bytes say. It also fills a grant, if there is one.
task<result<message>> answer_slowly(slow_link& link, rpc_context& call, message request) {
  std::size_t size = 0;
  std::memcpy(&size, request.bytes().data(), sizeof size);
  link.run().check(holds(request.bytes().subspan(sizeof size), size), "a request arrives whole");
  if (call.grant_count() == 1) {
    const registered_slice source = link.filled(call.grant(0).size(), size);
    const outcome written = co_await call.channel().write(source, call.grant(0));
    link.run().retire(source);
    if (!written) co_return written.error();
  }
  co_return message::copy_of(pattern(size, size));
}

enum class large_part : std::uint8_t { request, reply, grant, none };

task<> call_slowly(slow_link& link, rpc_client& server, large_part large, duration timeout) {
  trial& run = link.run();
  const auto size_of = [&](large_part part) {
    return part == large ? link.large_size() : 8 + run.below(4000);
  };
  const std::size_t size = size_of(large_part::reply);
  const registered_slice request = run.take(size_of(large_part::request));
  std::memcpy(request.bytes().data(), &size, sizeof size);
  fill(request.bytes().subspan(sizeof size), size);
  const registered_slice target = run.take(size_of(large_part::grant));
  const std::array lent{lent_memory{target.bytes(), access::remote_write}};
  call_options options;
  if (large == large_part::grant || run.one_in(2)) options.grants = lent;
  if (timeout != slow_link::no_timeout && run.one_in(2)) options.timeout = timeout;

  const result<message> reply =
      co_await link.attempt("call", server.call("answer", request.bytes(), options), timeout);
  run.check(!reply || (reply->size() == size && holds(reply->bytes(), size)),
            "a reply arrives whole");
  run.check(!reply || options.grants.empty() || holds(target.bytes(), size),
            "a handler's WRITE precedes its reply");
  run.retire(request);
  run.retire(target);
}

task<> call_in_any_way(slow_link& link, rpc_client& server) {
  static_cast<void>(co_await sleep_for(link.moment_within(100 * kib)));
  co_await call_slowly(link, server, static_cast<large_part>(link.run().below(4)),
                       link.any_timeout(link.large_size()));
}

task<> make_slow_calls(slow_link& link) {
  rpc_client server = must(co_await rpc_client::connect("sim://server", link.any_options()));
  co_await several(link.run(), 6, call_in_any_way, std::ref(link), std::ref(server));
  co_await link.check_still_open(server.channel());
}

/// Asks the server to stop once the request has begun to arrive, and still expects the reply.
task<> call_across_a_stop(slow_link& link, event& stop_now) {
  rpc_client server = must(co_await rpc_client::connect("sim://server", link.any_options()));
  auto stop_soon = [&]() -> task<> {
    static_cast<void>(co_await sleep_for(2 * link.round_trip() + link.time_of(32 * kib) +
                                         link.moment_within(200 * kib)));
    stop_now.set();
  };
  auto both = when_all(call_slowly(link, server, static_cast<large_part>(link.run().below(3)),
                                   slow_link::no_timeout),
                       stop_soon());
  co_await both;
}

task<> slow_calls(slow_link& link, bool server_stops) {
  rpc_server methods;
  methods.handle("answer", std::bind_front(answer_slowly, std::ref(link)));
  channel_listener door = must(co_await channel::listen("sim://server", link.any_options()));
  const serve_options options{.drain_period = link.limit()};
  if (server_stops) {
    event stop_now;
    auto both = when_all(when_any(door.serve(methods, options), stop_now.wait()),
                         call_across_a_stop(link, stop_now));
    co_await both;
  } else {
    co_await while_serving(door.serve(methods, options), make_slow_calls(link));
  }
}

task<> hand_over_slowly(slow_link& link, rendezvous& producer, rendezvous_client& client) {
  trial& run = link.run();
  const std::string key = fmt::to_string(run.below(UINT64_MAX));
  const std::size_t size = link.large_size();
  // If one side gives up before they have met, the other must do so too.
  const bool patient = !run.one_in(3);
  const auto timeout = [&] {
    return patient ? slow_link::no_timeout : link.moment_within(2 * size);
  };
  const legal_errors also = patient ? errc{} : errc::aborted;
  auto provide = [&]() -> task<> {
    const registered_slice buffer = link.filled(size, size);
    static_cast<void>(
        co_await link.attempt("provide", producer.provide(key, buffer.bytes()), timeout(), also));
    run.retire(buffer);
  };
  auto take = [&]() -> task<> {
    const registered_slice into = run.take(size);
    auto taking = run.one_in(2) ? client.recv_buf(key, into) : client.recv_buf(key, into.bytes());
    const auto taken = co_await link.attempt("recv_buf", std::move(taking), timeout(), also);
    run.check(!taken || holds(into.bytes(), size), "the consumer gets the producer's bytes");
    run.retire(into);
  };
  auto both = when_all(provide(), take());
  co_await both;
}

task<> slow_rendezvous(slow_link& link) {
  rendezvous producer;
  channel_listener door = must(co_await channel::listen("sim://server", link.any_options()));
  auto consume = [&]() -> task<> {
    const rendezvous_options options{static_cast<transfer_path>(link.run().below(2)),
                                     link.any_options()};
    rendezvous_client client = must(co_await rendezvous_client::connect("sim://server", options));
    co_await several(link.run(), 3, hand_over_slowly, std::ref(link), std::ref(producer),
                     std::ref(client));
    co_await link.check_still_open(client.channel());
  };
  co_await while_serving(door.serve(producer), consume());
}

task<> large_transfers(trial& run) {
  slow_link link{run};
  const std::uint64_t choice = run.below(8);
  if (choice < 3) {
    co_await slow_channel::use(link);
  } else if (choice < 6) {
    co_await slow_calls(link, choice == 5);
  } else {
    co_await slow_rendezvous(link);
  }
}

TEST_CASE("no time limit ends a connection that is only slow, for every seed") {
  for_each_seed(large_transfers, {}, links::slow);
}

}  // namespace
}  // namespace adverb::test
