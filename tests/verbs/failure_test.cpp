#include "support/connection.hpp"
#include "support/device_tap.hpp"

namespace adverb::test {
namespace {

/// What a device that refuses a peer's access tells that peer. iWARP only ends the connection.
const legal_errors denied{errc::remote_access, errc::disconnected};

void check_failed(const error& failure, opcode kind, std::uint64_t bytes) {
  const auto failed = attached<work_completion>(failure);
  CHECK(failed.status() != completion_status::success);
  CHECK(failed.opcode() == kind);
  CHECK(failed.is_send() == (kind != opcode::recv));
  CHECK(failed.byte_length() == bytes);
}

/// Checks the outcome of a SEND or WRITE that the peer turns down. Where sends are not
/// acknowledged it may succeed, and only the end of the connection tells.
task<> check_turned_down(connection& link, outcome sent, legal_errors acknowledged) {
  if (link.can().acknowledged_sends) {
    must_fail(sent, acknowledged);
  } else if (!sent) {
    must_fail(sent, {errc::disconnected, errc::remote_access, errc::remote_failure});
  }
  co_await check_ended(link.client);
  co_await check_ended(link.server);
}

enum class trespass : std::uint8_t {
  wrong_key,
  dead_key,
  past_the_end,
  before_the_start,
  no_right
};

constexpr std::array trespasses{trespass::wrong_key, trespass::dead_key, trespass::past_the_end,
                                trespass::before_the_start, trespass::no_right};

/// Eight bytes that the peer must not get at. `guarded` lacks the right that is asked for.
remote_slice forbidden(trespass how, connection& link, const region& guarded) {
  const remote_slice& open = link.remote;
  switch (how) {
    case trespass::wrong_key: return {open.address(), 8, ~open.key()};
    case trespass::past_the_end: return {open.address() + open.size() - 7, 8, open.key()};
    case trespass::before_the_start: return {open.address() - 8, 8, open.key()};
    case trespass::no_right: return must(link.server.describe(guarded));
    case trespass::dead_key: break;
  }
  const region brief =
      must(link.server.domain().register_memory(link.target.bytes().first(8), any_access));
  return must(link.server.describe(brief));
}

CONFORMANCE_CASE("what can be checked locally is refused, and leaves the connection alone") {
  connection link = co_await connected();
  queue_pair& qp = link.client;
  const region plain = must(qp.domain().allocate(8));
  const registered_slice near = link.local.slice(0, 8);
  const remote_slice far = link.remote.slice(0, 8);
  const std::vector<registered_slice> long_list(qp.limits().max_elements + 1, near);
  const std::vector<registered_slice> longest_list(40, near);
  const device_tap tap{qp};

  must_fail(co_await qp.send(link.target), errc::local_access);
  must_fail(co_await qp.recv(link.target), errc::local_access);
  must_fail(co_await qp.read(plain, far), errc::local_access);
  must_fail(co_await qp.read(near, link.remote), errc::length_mismatch);
  must_fail(co_await qp.write(link.local, far), errc::length_mismatch);
  must_fail(co_await qp.write(near, far.slice(1, 8)), errc::out_of_range);
  must_fail(co_await qp.flush(far.slice(0, 0)), errc::out_of_range);
  must_fail(co_await qp.send(long_list), errc::too_large);
  must_fail(co_await qp.recv(longest_list), errc::too_large);
  must_fail(co_await qp.send(link.local, send_flags::inline_data), errc::too_large);
  must_fail(co_await qp.read(near, far, send_flags::inline_data), errc::invalid_argument);

  const errc bad_atomic = link.can().atomics ? errc::invalid_argument : errc::unsupported;
  must_fail(co_await qp.fetch_add(link.remote.slice(4, 8), 1), bad_atomic);
  must_fail(co_await qp.compare_swap(link.remote.slice(0, 4), 0, 1),
            {bad_atomic, errc::length_mismatch});

  CHECK(tap.calls.empty());
  must(qp.status());
  co_await check_alive(link);
}

CONFORMANCE_CASE("a message past the device's limit is refused") {
  connection link = co_await connected();
  const std::vector<registered_slice> halves(2, link.local);
  send_request send = link.client.prepare_send(halves);
  send[0].sge(0).set_length(link.client.limits().max_message_bytes);
  must_fail(co_await send.execute(), errc::too_large);
  // Their sum has 33 bits.
  send[0].sge(0).set_length(0xffffffff);
  must_fail(co_await send.execute(), errc::too_large);
  co_await check_alive(link);
}

CONFORMANCE_CASE("a READ that the peer's key does not allow brings nothing, and ends both ends") {
  for (const trespass how : trespasses) {
    CAPTURE(how);
    connection link = co_await connected();
    const region guarded = must(link.server.domain().allocate(8, access::remote_write));
    fill(guarded.bytes(), 1);
    fill(link.target.bytes(), 1);
    const remote_slice from = forbidden(how, link, guarded);

    const error failure = error_of(co_await link.client.read(link.local.slice(0, 8), from), denied);
    if (link.can().acknowledged_sends) CHECK(failure == errc::remote_access);
    check_failed(failure, opcode::read, 8);
    check_mentions(failure, "read from " + link.client.peer_address());
    CHECK(is_zero(link.local.bytes()));
    co_await check_ended(link.client);
    co_await check_ended(link.server);
  }
}

CONFORMANCE_CASE("a WRITE that the peer's key does not allow changes nothing, and ends both ends") {
  for (const trespass how : trespasses) {
    CAPTURE(how);
    connection link = co_await connected();
    const region guarded = must(link.server.domain().allocate(8, access::remote_read));
    fill(link.local.bytes(), 1);
    const remote_slice to = forbidden(how, link, guarded);

    const outcome written = co_await link.client.write(link.local.slice(0, 8), to);
    co_await check_turned_down(link, written, errc::remote_access);
    CHECK(is_zero(link.target.bytes()));
    CHECK(is_zero(guarded.bytes()));
  }
}

CONFORMANCE_CASE("an atomic needs a right of its own") {
  connection link = co_await connected();
  const region guarded =
      must(link.server.domain().allocate(8, access::remote_read | access::remote_write));
  const remote_slice word = must(link.server.describe(guarded));
  must_fail(co_await link.client.fetch_add(word, 1),
            link.can().atomics ? errc::remote_access : errc::unsupported);
  CHECK(is_zero(guarded.bytes()));
}

CONFORMANCE_CASE("a raw local key or range that is wrong fails in the device") {
  for (const bool wrong_key : {true, false}) {
    CAPTURE(wrong_key);
    connection link = co_await connected();
    fill(link.local.bytes(), 1);
    send_request write = link.client.prepare_write(link.local.slice(0, 1000), link.remote);
    const scatter_gather_element element = write[0].sge(0);
    write[0].set_id(9);
    if (wrong_key) {
      element.set_local_key(~element.local_key());
    } else {
      element.set_address(element.address() + link.local.size() - 999);
    }
    // Soft-RoCE reports it as flushed, and Soft-iWARP as a fault of the queue pair.
    const error failure = error_of(co_await write.execute(),
                                   {errc::local_access, errc::disconnected, errc::device_failure});
    check_failed(failure, opcode::write, 1000);
    CHECK(attached<work_completion>(failure).id() == 9);
    co_await check_ended(link.client);
    CHECK(is_zero(link.target.bytes()));
  }
}

CONFORMANCE_CASE("a receive with a wrong raw key takes no data, and ends the connection") {
  connection link = co_await connected();
  fill(link.local.bytes(), 1);
  receive_request receive = link.server.prepare_recv(link.target);
  receive[0].sge(0).set_local_key(~receive[0].sge(0).local_key());
  must(receive.post());
  co_await yield();
  const outcome sent = co_await link.client.send(link.local.slice(0, 1000));
  must_fail(co_await receive.completion(),
            {errc::local_access, errc::device_failure, errc::disconnected});
  co_await check_turned_down(link, sent, {errc::remote_failure, errc::disconnected});
  CHECK(is_zero(link.target.bytes()));
}

CONFORMANCE_CASE("a message that outgrows its receive overruns nothing, and ends the connection") {
  connection link = co_await connected();
  fill(link.local.bytes(), 1);
  receive_request receive = co_await posted_receive(link.server, link.target.slice(0, 999));
  const outcome sent = co_await link.client.send(link.local.slice(0, 1000));
  // Soft-RoCE reports it as a fault of the queue pair.
  const error failure = error_of(co_await receive.completion(),
                                 {errc::length_mismatch, errc::device_failure, errc::disconnected});
  check_failed(failure, opcode::recv, 0);
  co_await check_turned_down(link, sent, {errc::remote_failure, errc::disconnected});
  CHECK(is_zero(link.target.bytes().subspan(999)));
}

CONFORMANCE_CASE("with no retries, a message that finds no receive ends the connection") {
  queue_pair_options options = usual_options();
  options.rnr_retry = 0;
  connection link = co_await connected(64 * kib, options);
  const outcome sent = co_await link.client.send(link.local.slice(0, 8));
  co_await check_turned_down(link, sent, errc::receiver_not_ready);
}

CONFORMANCE_CASE("after one failure, all that was posted or waiting fails as disconnected") {
  connection link = co_await connected(64 * kib, with_depth(4));
  const registered_slice near = link.local.slice(0, 8);
  const remote_slice wrong{link.remote.address(), 8, ~link.remote.key()};
  std::vector<task<outcome>> work;
  work.push_back(as_task(link.client.read(near, wrong)));
  for (int i = 0; i < 20; ++i) {
    work.push_back(as_task(link.client.read(near, link.remote.slice(0, 8))));
    work.push_back(as_task(link.client.recv(near)));
  }
  const std::vector<outcome> outcomes = co_await when_all(std::move(work));
  must_fail(outcomes[0], denied);
  for (std::size_t i = 1; i < outcomes.size(); ++i) must_fail(outcomes[i], errc::disconnected);
  must_fail(link.client.status(), denied);
}

CONFORMANCE_CASE("a failed completion is told from the request, whatever the device leaves in it") {
  connection link = co_await connected();
  device_tap tap{link.client};
  tap.on_completion = [](ibv_wc& native) {
    native.status = IBV_WC_RETRY_EXC_ERR;
    native.vendor_err = 0x81;
    native.opcode = IBV_WC_RECV_RDMA_WITH_IMM;
    native.byte_len = native.wc_flags = native.src_qp = 0xffffffff;
  };
  const std::uint32_t number = link.client.native_handle()->qp_num;
  const error failure =
      error_of(co_await link.client.write(link.local, link.remote), errc::disconnected);
  check_failed(failure, opcode::write, link.local.size());
  const auto failed = attached<work_completion>(failure);
  CHECK(failed.status() == completion_status::retries_exceeded);
  CHECK(failed.vendor_error() == 0x81);
  CHECK(failed.queue_pair_number() == number);
  CHECK(failed.flags() == completion_flags::none);
  CHECK(failed.source_queue_pair() == 0);
}

CONFORMANCE_CASE("a receive's completion passes on what the device said of it") {
  connection link = co_await connected();
  device_tap tap{link.server};
  tap.on_completion = [](ibv_wc& native) {
    native.src_qp = 1234;
    native.pkey_index = 5;
    native.wc_flags = IBV_WC_GRH;
  };
  receive_request receive = co_await posted_receive(link.server, link.target);
  must(co_await link.client.send(link.local));
  const work_completion received = must(co_await receive.completion());
  CHECK(received.source_queue_pair() == 1234);
  CHECK(received.pkey_index() == 5);
  CHECK(received.flags() == completion_flags::global_route_header);
}

}  // namespace
}  // namespace adverb::test
