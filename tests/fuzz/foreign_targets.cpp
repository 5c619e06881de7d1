// The samples' parsers of other programs' protocols: NVMe over Fabrics, and Valkey's.

#include "kv/valkey_client.hpp"
#include "kv/valkey_wire.hpp"
#include "nvme/controller.hpp"
#include "target.hpp"

namespace adverb::fuzz {
namespace {

constexpr nvme::disk_shape fuzzed_disk{.blocks = 4096};

result<void> as_outcome(nvme::status verdict) {
  return verdict == nvme::status::success ? result<void>{} : error{errc::invalid_argument};
}

/// The zeros at the end of a command may be left out.
std::vector<std::byte> as_capsule(input bytes, std::size_t least = nvme::command_bytes) {
  std::vector<std::byte> capsule(bytes.begin(), bytes.end());
  capsule.resize(std::max(capsule.size(), least));
  return capsule;
}

result<void> feed_nvme_io(input bytes) {
  const std::vector<std::byte> capsule = as_capsule(bytes);
  const nvme::command given{capsule};
  const nvme::io_command io = nvme::parse_io_command(given, fuzzed_disk);
  static_cast<void>(given.key_to_invalidate());
  if (io.verdict != nvme::status::success || io.action == nvme::io_action::flush) {
    return as_outcome(io.verdict);
  }
  const std::span<const std::byte> inside = io.data.in_capsule;
  const std::uint64_t length = inside.size() + io.data.remote.size();
  const std::uint64_t disk_bytes = fuzzed_disk.blocks * 512;
  detail::expects(
      length == (given.field<std::uint16_t>(48) + 1UL) * 512 && length <= nvme::max_transfer_bytes,
      "the data is as long as the blocks");
  detail::expects(io.offset / 512 == given.field<std::uint64_t>(40) && io.offset < disk_bytes &&
                      length <= disk_bytes - io.offset,
                  "the blocks lie within the disk");
  detail::expects(inside.empty() || (io.action == nvme::io_action::write &&
                                     &inside.front() >= &capsule[nvme::command_bytes] &&
                                     &inside.back() <= &capsule.back()),
                  "only a write has data in its capsule, and only behind the command");
  return {};
}

/// The pieces are a request's private data, a Connect with its data behind it, and admin commands.
/// It gives the first failure.
result<void> feed_nvme_admin(input bytes) {
  const std::vector<input> pieces = pieces_of(bytes);
  const auto asked = nvme::parse_queue_request(as_capsule(pieces[0], 32));
  if (asked.index() != 0 || pieces.size() < 2) return error{errc::rejected};
  const auto connect = as_capsule(pieces[1], nvme::command_bytes + nvme::connect_data_bytes);
  const auto request = nvme::parse_connect(
      nvme::command{connect}, input{connect}.subspan(nvme::command_bytes, nvme::connect_data_bytes),
      std::get<0>(asked));
  if (request.index() != 0) return as_outcome(std::get<1>(request).outcome);

  const nvme::subsystem_description subsystem{"nqn.disk", fuzzed_disk};
  nvme::controller controller{subsystem, 1, std::get<0>(request), {}};
  result<void> outcome;
  for (const input piece : std::span{pieces}.subspan(2)) {
    const std::vector<std::byte> capsule = as_capsule(piece);
    const nvme::admin_reply reply = controller.execute(nvme::command{capsule});
    const bool succeeded = reply.done.outcome == nvme::status::success;
    detail::expects(
        succeeded || (reply.target.size() == 0 && reply.first == decltype(reply.first){}),
        "a command that fails does nothing");
    detail::expects(reply.target.size() <= nvme::max_transfer_bytes, "its data has a limit");
    if (outcome) outcome = as_outcome(reply.done.outcome);
  }
  return outcome;
}

/// As a control message if it has that length, and otherwise as a reply.
result<void> feed_valkey(input bytes) {
  if (bytes.size() == kv::valkey_message::wire_size) {
    return without_value(kv::valkey_message::decode(bytes));
  }
  return without_value(kv::resp_value::parse(text_of(bytes)));
}

std::string zero_bytes(std::size_t count) { return std::string(2 * count, '0') + ' '; }

/// `descriptor` has 16 bytes, and `rest` starts at dword 10.
std::string command_hex(std::string_view opcode, std::string_view dword_1,
                        std::string_view descriptor, std::string_view rest) {
  return fmt::format("{} 40 0100 {} {}{} {}", opcode, dword_1, zero_bytes(16), descriptor, rest);
}

std::string connected_to(std::string_view subsystem) {
  const std::string none = zero_bytes(16);
  return "0000 0000 2000 1f00 '~~'" +
         command_hex("7f", "01000000", none, "0000 0000 1f00" + zero_bytes(18)) + zero_bytes(256) +
         fmt::format("'{}'{}'nqn.host~~'", subsystem, zero_bytes(256 - subsystem.size())) +
         command_hex("7f", "00000000", none, "00000000 14000000 01004600 '~~'");
}

}  // namespace

std::vector<target> foreign_targets() {
  const std::string_view one = "01000000";
  const std::string_view keyed_page = "0010000000000000 001000 78563412 4f";
  const std::string_view inside = "0000000000000000 00020000 000000 01";
  return {
      {"nvme_io",
       feed_nvme_io,
       {{{}, command_hex("02", one, keyed_page, "f80f000000000000 0700")},
        {{}, command_hex("01", one, inside, zero_bytes(24 + 512))},
        {errc::invalid_argument, command_hex("01", one, inside, zero_bytes(24 + 511))},
        {errc::invalid_argument, command_hex("02", one, keyed_page, "f90f000000000000 0700")}}},
      {"nvme_admin",
       feed_nvme_admin,
       {{{}, connected_to("nqn.disk") + command_hex("06", one, keyed_page, "03")},
        {{}, connected_to("nqn.disk") + command_hex("09", one, keyed_page, "07000000 01000100")},
        {{}, connected_to(nvme::discovery_nqn) + command_hex("02", one, keyed_page, "7000ff03")},
        {errc::invalid_argument,
         connected_to("nqn.disk") + command_hex("02", one, keyed_page, "7000ff03")},
        {errc::rejected, "0000 0000 0001 ff00 '~~'"}}},
      {"valkey",
       feed_valkey,
       {{{}, "0003" + zero_bytes(14) + "00007f0000001000 00100000 00001234"},
        {{}, "'$2' 0d0a 'ab' 0d0a"},
        {errc::protocol_violation, "'$2' 0d0a 'abcd'"}}},
  };
}

}  // namespace adverb::fuzz
