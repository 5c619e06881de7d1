#pragma once

// Plain verbs, for the shim's own tests.

#include <infiniband/verbs.h>

#include <array>
#include <chrono>
#include <memory>
#include <optional>
#include <span>
#include <string_view>

#include "shim/nic_shim.hpp"
#include "support/device_under_test.hpp"
#include "support/test.hpp"

namespace adverb::test {

template <class Object>
using raw = std::unique_ptr<Object, int (*)(Object*)>;

template <class Object>
raw<Object> own(Object* object, int (*destroy)(Object*)) {
  REQUIRE_MESSAGE(object != nullptr, "errno is ", errno);
  return {object, destroy};
}

/// The errno value with which a verb returned null, or 0.
inline int error_of(const void* result) { return result == nullptr ? errno : 0; }

inline constexpr unsigned all_rights =
    IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_MW_BIND;

/// A context of its own on a device of the VM.
struct raw_device {
  explicit raw_device(std::string_view name);

  raw<ibv_mr> register_memory(std::span<char> memory, unsigned access = all_rights) const;
  /// Null on failure. `capacities` become what was granted.
  ibv_qp* create_qp(ibv_qp_cap& capacities, ibv_pd* in = nullptr) const;
  std::optional<ibv_wc> next_completion(std::chrono::milliseconds limit = std::chrono::seconds{
                                            20}) const;

  raw<ibv_context> context;
  raw<ibv_pd> domain;
  raw<ibv_cq> queue;
};

/// A queue pair with a small registered buffer.
struct raw_end : raw_device {
  explicit raw_end(std::string_view name);

  void remake_qp(ibv_pd* in);
  /// Moves to RTS, and returns an errno value.
  int connect(const raw_end& peer, int gid_index, int peer_gid_index,
              ibv_mtu mtu = IBV_MTU_1024) const;
  /// Posts it, signalled, and waits for its completion.
  ibv_wc_status perform(ibv_send_wr request) const;
  /// Sends or writes the first bytes of `buffer`.
  ibv_wc_status transfer(ibv_wr_opcode opcode, std::uint32_t length, std::uint64_t address = 0,
                         std::uint32_t key = 0);
  ibv_wc_status write(std::string_view text, const void* address, std::uint32_t key);
  void post_receive(ibv_sge into) const;

  std::array<char, 64> buffer{};
  raw<ibv_mr> region;
  raw<ibv_qp> qp;
};

/// Connected over the VM's cable.
struct raw_pair {
  explicit raw_pair(int gid_index = 1);

  raw_end near{"rxe1"};
  raw_end far{"rxe0"};
};

inline std::uint64_t address_of(const void* memory) {
  return reinterpret_cast<std::uintptr_t>(memory);
}

}  // namespace adverb::test
