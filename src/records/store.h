// Opens a record store's file, and owns its schema.
#pragma once

#include <filesystem>
#include <optional>
#include <string_view>

#include "records/sqlite.h"

namespace veritune {

inline constexpr std::string_view store_magic = "SQLite format 3";
inline constexpr int64_t store_version = 1;

/// $XDG_CACHE_HOME/veritune/records.db, or the same under ~/.cache.
std::filesystem::path default_store_path();

/// Beside a store, and named after it: "records-plans" for "records.db" and "plans".
std::filesystem::path folder_beside(const std::optional<std::filesystem::path>& store,
                                    std::string_view purpose);

/// Creates the store if it is missing. Trouble with a store that the user named is an InputError;
/// trouble with the default one is a warning, and gives a store in memory.
sqlite::Database open_store(const std::optional<std::filesystem::path>& path);

sqlite::Database open_memory_store();

/// Unless the store has it. False if it has not, and cannot be written.
bool add_probes_table(sqlite::Database& database);

/// Changes nothing.
sqlite::Database open_existing_store(const std::filesystem::path& path);

}  // namespace veritune
