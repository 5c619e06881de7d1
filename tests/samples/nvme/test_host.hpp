#pragma once

// A host that sends whatever it is told to, one command at a time. It spells the specification's
// numbers out, so that it shares no mistake with the target.

#include <array>
#include <cstring>

#include "nvme/target.hpp"
#include "support/connection.hpp"

namespace adverb::test {

inline constexpr std::string_view test_nqn = "nqn.2026-01.org.example:disk";
inline constexpr std::uint64_t disk_blocks = 4 * mib / 512;

struct raw_command {
  explicit raw_command(std::uint8_t opcode, std::uint32_t namespace_id = 0) {
    *this = with(0, opcode).with<std::uint8_t>(1, 0x40).with(4, namespace_id);
  }

  template <class Number>
  [[nodiscard]] raw_command with(std::size_t offset, Number value) const {
    raw_command changed = *this;
    std::memcpy(&changed.bytes.at(offset), &value, sizeof value);
    return changed;
  }
  [[nodiscard]] raw_command with_dword(std::size_t index, std::uint32_t value) const {
    return with(4 * index, value);
  }
  [[nodiscard]] raw_command with_data_in_capsule(std::uint32_t length) const {
    return with<std::uint64_t>(24, 0).with(32, length).with<std::uint8_t>(39, 0x01);
  }

  std::array<std::byte, 64> bytes{};
};

/// These have no data yet.
raw_command read_command(std::uint64_t first_block, std::uint32_t blocks);
raw_command write_command(std::uint64_t first_block, std::uint32_t blocks);
raw_command set_configuration(std::uint32_t value);

struct raw_completion {
  std::uint16_t status;  ///< The code and its type.
  std::uint64_t value;
};

/// What Connect says.
struct login {
  std::string_view subsystem = test_nqn;
  std::string_view host = "nqn.2026-01.org.example:host";
  std::uint16_t controller = 0xffff;
  std::uint32_t keep_alive_ms = 0;
};

class host_queue {
 public:
  /// Makes the connection, and sends no command.
  static task<result<host_queue>> open(std::string address, std::uint16_t id,
                                       std::uint16_t entries = 4);

  /// Names the first `length` bytes of `data()` as the command's.
  [[nodiscard]] raw_command with_data(raw_command given, std::uint32_t length) const;
  [[nodiscard]] std::span<std::byte> data() const noexcept { return data_.bytes(); }

  /// Sends the first `capsule_bytes` of the command followed by `data()`.
  task<> send(raw_command given, std::size_t capsule_bytes = 64);
  task<raw_completion> call(raw_command given, std::size_t capsule_bytes = 64);
  task<> check_status(raw_command given, std::uint16_t expected,
                      std::source_location where = std::source_location::current());
  /// Puts the data of Connect in `data()`.
  raw_command connect_command(login as);
  task<raw_completion> connect(login as = {}) { return call(connect_command(as)); }
  /// Connects an admin queue, enables the controller, and gives its ID.
  task<std::uint16_t> start_controller(login as = {});

  [[nodiscard]] queue_pair& connection() noexcept { return connection_; }

 private:
  host_queue(queue_pair connection, std::uint16_t id, std::uint16_t entries);

  queue_pair connection_;
  std::uint16_t id_;
  std::uint16_t entries_;
  std::uint16_t last_command_id_ = 0;
  region data_;
  region capsules_;
  receive_request response_;
};

/// A controller with one I/O queue.
struct host_session {
  static task<host_session> open(std::string address);

  host_queue admin;
  host_queue io;
};

/// A target on two cores, and the file behind it, which holds the pattern of seed 1.
class test_target {
 public:
  explicit test_target(nvme::target_options options = {}, bool read_only = false);

  /// Serves on the device under test while `use(address)` runs.
  template <class Use>
  task<> serve_during(Use& use) {
    const std::string at = address_under_test();
    listener door = must(co_await listen(at));
    const auto race = co_await when_any(target_.serve(door), use(door.local_address()));
    must(std::get<0>(race.results));
  }

  [[nodiscard]] int fd() const noexcept { return file_.get(); }
  [[nodiscard]] std::vector<std::byte> contents() const;
  [[nodiscard]] const reactor_group& cores() const noexcept { return cores_; }

 private:
  file_descriptor file_;
  nvme::disk disk_;
  reactor_group cores_{{.count = 2, .reactor = {.wait = wait_policy::sleep}}};
  nvme::target target_;
};

}  // namespace adverb::test
