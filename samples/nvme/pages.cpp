#include "nvme/pages.hpp"

#include <fmt/format.h>
#include <xxhash.h>
#include <adverb/version.hpp>

#include <bit>
#include <span>

#include "nvme/connecting.hpp"

// The comments give each field's name in the specification. Fields that are left out are 0.

namespace nvme {
namespace {

XXH128_hash_t hash_of(std::string_view nqn) noexcept {
  return XXH3_128bits(nqn.data(), nqn.size());
}

std::span<std::byte> part(page& whole, std::size_t offset, std::size_t size) noexcept {
  return std::span{whole}.subspan(offset, size);
}

}  // namespace

page identify_controller(std::string_view subsystem_nqn, std::uint16_t controller_id) {
  constexpr unsigned memory_page_bytes = 4096;
  constexpr auto transfer_shift = std::countr_zero(max_transfer_bytes / memory_page_bytes);
  const bool is_discovery = subsystem_nqn == discovery_nqn;
  page data(identify_bytes);
  store_text(part(data, 4, 20), fmt::format("{:016x}", hash_of(subsystem_nqn).low64), ' ');  // SN
  store_text(part(data, 24, 40), "adverb-nvme", ' ');                                        // MN
  store_text(part(data, 64, 8), ADVERB_VERSION, ' ');                                        // FR
  store<std::uint8_t>(data, 77, transfer_shift);                                             // MDTS
  store<std::uint16_t>(data, 78, controller_id);           // CNTLID
  store<std::uint32_t>(data, 80, specification_version);   // VER
  store<std::uint8_t>(data, 111, is_discovery ? 2 : 1);    // CNTRLTYPE
  store<std::uint8_t>(data, 259, max_event_requests - 1);  // AERL
  store<std::uint8_t>(data, 261, 0b100);                   // LPA: log pages take an offset
  store<std::uint16_t>(data, 320, 1);                      // KAS, in 100 ms
  store<std::uint16_t>(data, 514, max_queue_entries);      // MAXCMD
  store<std::uint32_t>(data, 536, 0x10'0005);              // SGLS: keyed ones, and offsets
  store_text(part(data, 768, 256), subsystem_nqn, '\0');   // SUBNQN
  if (is_discovery) return data;

  store<std::uint8_t>(data, 76, 0b11);    // CMIC: several ports and controllers
  store<std::uint32_t>(data, 96, 1);      // CTRATT: host IDs of 128 bits
  store<std::uint8_t>(data, 258, 3);      // ACL: 4 Abort commands at once
  store<std::uint8_t>(data, 260, 0b011);  // FRMW: one slot, which is read-only
  store<std::uint8_t>(data, 512, 0x66);   // SQES
  store<std::uint8_t>(data, 513, 0x44);   // CQES
  store<std::uint32_t>(data, 516, 1);     // NN
  store<std::uint8_t>(data, 525, 1);      // VWC: the page cache is a volatile write cache
  store<std::uint32_t>(data, 1792, (command_bytes + in_capsule_bytes) / 16);  // IOCCSZ
  store<std::uint32_t>(data, 1796, completion_bytes / 16);                    // IORCSZ
  store<std::uint8_t>(data, 1803, 1);                                         // MSDBD
  return data;
}

page identify_namespace(const disk_shape& disk) {
  page data(identify_bytes);
  store<std::uint64_t>(data, 0, disk.blocks);             // NSZE
  store<std::uint64_t>(data, 8, disk.blocks);             // NCAP
  store<std::uint64_t>(data, 16, disk.blocks);            // NUSE
  store<std::uint8_t>(data, 30, 1);                       // NMIC: controllers share it
  store<std::uint8_t>(data, 99, disk.read_only ? 1 : 0);  // NSATTR
  store<std::uint8_t>(data, 130, disk.block_shift);       // LBADS of format 0
  return data;
}

page active_namespace_list(std::uint32_t after) {
  page data(identify_bytes);
  if (after < the_namespace) store<std::uint32_t>(data, 0, the_namespace);
  return data;
}

page namespace_identifiers(std::string_view subsystem_nqn) {
  page data(identify_bytes);
  store<std::uint8_t>(data, 0, 3);   // NIDT: a UUID
  store<std::uint8_t>(data, 1, 16);  // NIDL
  const std::span<std::byte> uuid = part(data, 4, 16);
  const XXH128_hash_t hash = hash_of(subsystem_nqn);
  store<std::uint64_t>(uuid, 0, hash.low64);
  store<std::uint64_t>(uuid, 8, hash.high64);
  // Sets version 8, which is for custom UUIDs, and RFC 9562's variant.
  uuid[6] = (uuid[6] & std::byte{0x0f}) | std::byte{0x80};
  uuid[8] = (uuid[8] & std::byte{0x3f}) | std::byte{0x80};
  return data;
}

page error_log() { return page(64); }

page health_log() {
  page data(512);
  store<std::uint8_t>(data, 3, 100);  // Available Spare, in percent
  return data;
}

page firmware_log() {
  page data(512);
  store<std::uint8_t>(data, 0, 1);                    // AFI
  store_text(part(data, 8, 8), ADVERB_VERSION, ' ');  // FRS1
  return data;
}

page discovery_log(std::optional<std::string_view> subsystem_nqn,
                   const adverb::socket_address& port) {
  constexpr std::size_t record_bytes = 1024;
  page data(subsystem_nqn ? 2 * record_bytes : record_bytes);
  store<std::uint64_t>(data, 0, 1);                      // GENCTR
  store<std::uint64_t>(data, 8, subsystem_nqn ? 1 : 0);  // NUMREC
  if (!subsystem_nqn) return data;

  const std::span<std::byte> entry = part(data, record_bytes, record_bytes);
  store<std::uint8_t>(entry, 0, 1);                                     // TRTYPE: RDMA
  store<std::uint8_t>(entry, 1, port.is_ipv6() ? 2 : 1);                // ADRFAM
  store<std::uint8_t>(entry, 2, 2);                                     // SUBTYPE: an NVM subsystem
  store<std::uint16_t>(entry, 4, 1);                                    // PORTID
  store<std::uint16_t>(entry, 6, 0xffff);                               // CNTLID: any controller
  store<std::uint16_t>(entry, 8, max_queue_entries);                    // ASQSZ
  store_text(entry.subspan(32, 32), fmt::to_string(port.port()), ' ');  // TRSVCID
  store_text(entry.subspan(256, 256), *subsystem_nqn, '\0');            // SUBNQN
  store_text(entry.subspan(512, 256), port.ip(), ' ');                  // TRADDR
  store<std::uint8_t>(entry, 768, 1);  // RDMA_QPTYPE: reliable connected
  store<std::uint8_t>(entry, 769, 1);  // RDMA_PRTYPE: no provider is specified
  store<std::uint8_t>(entry, 770, 1);  // RDMA_CMS: rdma_cm
  return data;
}

}  // namespace nvme
