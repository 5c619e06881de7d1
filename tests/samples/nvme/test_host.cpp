#include "test_host.hpp"

#include <sys/mman.h>

namespace adverb::test {
namespace {

constexpr std::uint64_t response_offset = 8 * kib;

template <class Number>
Number number_at(std::span<const std::byte> bytes, std::size_t offset) {
  Number value{};
  std::memcpy(&value, &bytes[offset], sizeof value);
  return value;
}

file_descriptor patterned_file() {
  file_descriptor file{::memfd_create("disk", MFD_CLOEXEC | MFD_ALLOW_SEALING)};
  const std::vector<std::byte> bytes = pattern(disk_blocks * 512, 1);
  REQUIRE(::write(file.get(), bytes.data(), bytes.size()) == std::ssize(bytes));
  return file;
}

nvme::target_options named(nvme::target_options options) {
  options.nqn = test_nqn;
  return options;
}

}  // namespace

raw_command read_command(std::uint64_t first_block, std::uint32_t blocks) {
  return raw_command{0x02, 1}.with(40, first_block).with_dword(12, blocks - 1);
}

raw_command write_command(std::uint64_t first_block, std::uint32_t blocks) {
  return read_command(first_block, blocks).with<std::uint8_t>(0, 0x01);
}

raw_command set_configuration(std::uint32_t value) {
  return raw_command{0x7f, 0}.with_dword(11, 0x14).with_dword(12, value);
}

host_queue::host_queue(queue_pair connection, std::uint16_t id, std::uint16_t entries)
    : connection_(std::move(connection)),
      id_(id),
      entries_(entries),
      data_(must(connection_.domain().allocate(mib + (4 * kib), any_access))),
      capsules_(must(connection_.domain().allocate(response_offset + 16))),
      response_(connection_.prepare_recv(capsules_.slice(response_offset, 16))) {
  must(response_.post());
}

task<result<host_queue>> host_queue::open(std::string address, std::uint16_t id,
                                          std::uint16_t entries) {
  const queue_pair_options options = usual_options();
  queue_pair unconnected = must(co_await prepare_connection(address, options));
  host_queue queue{std::move(unconnected), id, entries};
  const std::array<std::uint16_t, 16> request{0, id, entries,
                                              static_cast<std::uint16_t>(entries - 1)};
  const result<void> established =
      co_await queue.connection_.establish(std::as_bytes(std::span{request}));
  if (!established) co_return established.error();
  CHECK(number_at<std::uint16_t>(queue.connection_.peer_private_data(), 2) == entries);
  co_return queue;
}

raw_command host_queue::with_data(raw_command given, std::uint32_t length) const {
  const remote_slice memory = must(connection_.describe(data_));
  return given.with(24, memory.address())
      .with(32, length)
      .with(35, memory.key())
      .with<std::uint8_t>(39, 0x40);
}

task<> host_queue::send(raw_command given, std::size_t capsule_bytes) {
  std::ranges::copy(given.with(2, ++last_command_id_).bytes, capsules_.bytes().begin());
  std::ranges::copy(data().first(4 * kib), capsules_.bytes().begin() + 64);
  const outcome sent = co_await connection_.send(capsules_.slice(0, capsule_bytes));
  // The target may end the connection before it has acknowledged the command.
  if (!sent) must_fail(sent, errc::disconnected);
}

task<raw_completion> host_queue::call(raw_command given, std::size_t capsule_bytes) {
  co_await send(given, capsule_bytes);
  const work_completion came = must(co_await response_.completion());
  const std::span<const std::byte> response = capsules_.bytes().subspan(response_offset);
  const auto field = number_at<std::uint16_t>(response, 14);
  const raw_completion done{static_cast<std::uint16_t>((field >> 1U) & 0x7ffU),
                            number_at<std::uint64_t>(response, 0)};
  CHECK(came.byte_length() == 16);
  CHECK(number_at<std::uint16_t>(response, 8) < entries_);
  CHECK(number_at<std::uint16_t>(response, 10) == id_);
  CHECK(number_at<std::uint16_t>(response, 12) == last_command_id_);
  // It fails if the command has ended the connection, which is for the caller to check.
  static_cast<void>(response_.post());
  co_return done;
}

task<> host_queue::check_status(raw_command given, std::uint16_t expected,
                                std::source_location where) {
  const raw_completion done = co_await call(given);
  CHECK_MESSAGE(done.status == expected, "at line ", where.line());
}

raw_command host_queue::connect_command(login as) {
  std::ranges::fill(data().first(kib), std::byte{});
  std::memcpy(&data()[16], &as.controller, 2);
  std::ranges::copy(std::as_bytes(std::span{as.subsystem}), &data()[256]);
  std::ranges::copy(std::as_bytes(std::span{as.host}), &data()[512]);
  return with_data(raw_command{0x7f, 1}, 1024)
      .with(42, id_)
      .with(44, static_cast<std::uint16_t>(entries_ - 1))
      .with(48, as.keep_alive_ms);
}

task<std::uint16_t> host_queue::start_controller(login as) {
  const raw_completion connected = co_await connect(as);
  REQUIRE(connected.status == 0);
  co_await check_status(set_configuration(0x46'0001), 0);
  co_return static_cast<std::uint16_t>(connected.value);
}

task<host_session> host_session::open(std::string address) {
  host_queue admin = must(co_await host_queue::open(address, 0));
  const std::uint16_t controller = co_await admin.start_controller();
  const login as{.controller = controller};
  host_queue io = must(co_await host_queue::open(address, 1));
  const raw_completion connected = co_await io.connect(as);
  REQUIRE(connected.status == 0);
  host_session session{std::move(admin), std::move(io)};
  co_return session;
}

test_target::test_target(nvme::target_options options, bool read_only)
    : file_(patterned_file()),
      disk_(must(nvme::disk::open(fmt::format("/proc/self/fd/{}", fd()), read_only))),
      target_(disk_, cores_, named(std::move(options))) {}

std::vector<std::byte> test_target::contents() const {
  std::vector<std::byte> bytes((disk_blocks * 512) + 1);
  const ssize_t count = ::pread(fd(), bytes.data(), bytes.size(), 0);
  bytes.resize(static_cast<std::size_t>(std::max<ssize_t>(count, 0)));
  return bytes;
}

}  // namespace adverb::test
