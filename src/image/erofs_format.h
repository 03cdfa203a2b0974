/* The part of the EROFS on-disk format that Cordon writes and reads: no compression, no extended attributes,
 * extended inodes only, and each file's data in whole, consecutive blocks. */
#pragma once

#define EROFS_BLOCK_BITS 12
#define EROFS_BLOCK (1U << EROFS_BLOCK_BITS)
#define EROFS_SUPERBLOCK_OFFSET 1024
#define EROFS_MAGIC 0xE0F5E1E2U
/* An inode's number is its offset in the table, in slots. */
#define EROFS_SLOT 32U
#define EROFS_INODE_SIZE 64U
#define EROFS_FORMAT_EXTENDED_PLAIN 1
/* A block of a folder holds entries of this size, sorted by name, and then their names. */
#define EROFS_DIRENT_SIZE 12U
