-- The tables of schema/postgres, which describes them.
--
-- DDL commits here, so each statement has to bear being run again after a crash. Rows are changed through their primary
-- key alone (see src/db/mysql/driver.rs). Each server reads the collation of its own comment, which compares bytes.

CREATE TABLE IF NOT EXISTS impex_run (
    id bigint AUTO_INCREMENT PRIMARY KEY,
    pipeline longtext NOT NULL,
    unit longtext NOT NULL,
    status varchar(16) NOT NULL,
    started varchar(64) NOT NULL,
    report longtext NOT NULL,
    job longtext NOT NULL,
    holder bigint NOT NULL,
    history varchar(16) NOT NULL,
    undoes bigint,
    ticket bigint NOT NULL UNIQUE,
    fields longtext,
    KEY impex_run_undoes (undoes)
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC
  CHARACTER SET utf8mb4 /*M! COLLATE utf8mb4_nopad_bin */ /*!80017 COLLATE utf8mb4_0900_bin */;

CREATE TABLE IF NOT EXISTS impex_commit (
    run_id bigint NOT NULL,
    phase varchar(32) NOT NULL,
    first_record bigint NOT NULL,
    counts longtext NOT NULL,
    records longblob NOT NULL,
    PRIMARY KEY (run_id, phase, first_record)
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC
  CHARACTER SET utf8mb4 /*M! COLLATE utf8mb4_nopad_bin */ /*!80017 COLLATE utf8mb4_0900_bin */;

CREATE TABLE IF NOT EXISTS impex_journal (
    id bigint AUTO_INCREMENT UNIQUE,
    run_id bigint NOT NULL,
    page longblob NOT NULL,
    written longtext,
    key_filter longblob,
    resumed_by longtext,
    PRIMARY KEY (run_id, id)
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC
  CHARACTER SET utf8mb4 /*M! COLLATE utf8mb4_nopad_bin */ /*!80017 COLLATE utf8mb4_0900_bin */;

CREATE TABLE IF NOT EXISTS impex_holder (
    token bigint PRIMARY KEY,
    holder longtext NOT NULL,
    is_cancelled boolean NOT NULL DEFAULT false
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC
  CHARACTER SET utf8mb4 /*M! COLLATE utf8mb4_nopad_bin */ /*!80017 COLLATE utf8mb4_0900_bin */;

-- Its one row counts the notifications. Workers watch it, since there is no LISTEN.
CREATE TABLE IF NOT EXISTS impex_signal (
    id bigint PRIMARY KEY,
    number bigint NOT NULL
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC
  CHARACTER SET utf8mb4 /*M! COLLATE utf8mb4_nopad_bin */ /*!80017 COLLATE utf8mb4_0900_bin */;
INSERT IGNORE INTO impex_signal VALUES (1, 0);

CREATE TABLE IF NOT EXISTS impex_problem (
    run_id bigint NOT NULL,
    record bigint NOT NULL,
    position bigint NOT NULL,
    file bigint NOT NULL,
    byte_offset bigint NOT NULL,
    line bigint NOT NULL,
    level longtext NOT NULL,
    table_name longtext NOT NULL,
    record_key longtext NOT NULL,
    field longtext NOT NULL,
    value longtext NOT NULL,
    code longtext NOT NULL,
    reason longtext NOT NULL,
    PRIMARY KEY (run_id, record, position)
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC
  CHARACTER SET utf8mb4 /*M! COLLATE utf8mb4_nopad_bin */ /*!80017 COLLATE utf8mb4_0900_bin */;

CREATE TABLE IF NOT EXISTS impex_deletion (
    run_id bigint NOT NULL,
    key_hash bigint NOT NULL,
    record bigint NOT NULL,
    PRIMARY KEY (run_id, key_hash, record)
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC
  CHARACTER SET utf8mb4 /*M! COLLATE utf8mb4_nopad_bin */ /*!80017 COLLATE utf8mb4_0900_bin */;

CREATE TABLE IF NOT EXISTS impex_pointer (
    holder varchar(130) NOT NULL,
    holder_columns varchar(508) NOT NULL,
    target varchar(130) NOT NULL,
    target_columns longtext NOT NULL,
    kind longtext NOT NULL,
    PRIMARY KEY (holder, holder_columns, target)
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC
  CHARACTER SET utf8mb4 /*M! COLLATE utf8mb4_nopad_bin */ /*!80017 COLLATE utf8mb4_0900_bin */;

CREATE TABLE IF NOT EXISTS impex_parameter (
    run_id bigint NOT NULL,
    name varchar(760) NOT NULL,
    value longtext NOT NULL,
    PRIMARY KEY (run_id, name)
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC
  CHARACTER SET utf8mb4 /*M! COLLATE utf8mb4_nopad_bin */ /*!80017 COLLATE utf8mb4_0900_bin */;

CREATE TABLE IF NOT EXISTS impex_job (
    run_id bigint PRIMARY KEY,
    priority bigint NOT NULL,
    claims longtext NOT NULL,
    is_claimed boolean NOT NULL,
    is_cancelled boolean NOT NULL,
    crashes bigint NOT NULL,
    commits bigint NOT NULL,
    KEY impex_job_next (is_claimed, priority DESC, run_id)
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC
  CHARACTER SET utf8mb4 /*M! COLLATE utf8mb4_nopad_bin */ /*!80017 COLLATE utf8mb4_0900_bin */;

CREATE TABLE IF NOT EXISTS impex_chunk (
    run_id bigint NOT NULL,
    number bigint NOT NULL,
    pass longtext NOT NULL,
    file bigint NOT NULL,
    holder bigint NOT NULL,
    crashes bigint NOT NULL,
    outcome longtext,
    PRIMARY KEY (run_id, number)
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC
  CHARACTER SET utf8mb4 /*M! COLLATE utf8mb4_nopad_bin */ /*!80017 COLLATE utf8mb4_0900_bin */;

CREATE TABLE IF NOT EXISTS impex_content (
    run_id bigint NOT NULL,
    position bigint NOT NULL,
    role longtext NOT NULL,
    name longtext NOT NULL,
    size bigint NOT NULL,
    file bigint NOT NULL,
    PRIMARY KEY (run_id, position),
    KEY impex_content_file (file)
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC
  CHARACTER SET utf8mb4 /*M! COLLATE utf8mb4_nopad_bin */ /*!80017 COLLATE utf8mb4_0900_bin */;

CREATE TABLE IF NOT EXISTS impex_block (
    file bigint NOT NULL,
    number bigint NOT NULL,
    bytes longblob NOT NULL,
    PRIMARY KEY (file, number)
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC
  CHARACTER SET utf8mb4 /*M! COLLATE utf8mb4_nopad_bin */ /*!80017 COLLATE utf8mb4_0900_bin */;

CREATE TABLE IF NOT EXISTS impex_entry (
    number bigint AUTO_INCREMENT PRIMARY KEY,
    unit varchar(256) NOT NULL,
    id varchar(256) NOT NULL,
    pipeline longtext NOT NULL,
    `key` longtext NOT NULL,
    mode longtext NOT NULL,
    data longtext NOT NULL,
    sender longtext NOT NULL,
    received longtext NOT NULL,
    status varchar(16) NOT NULL,
    finished longtext,
    error longtext,
    lane bigint NOT NULL,
    is_blocking boolean NOT NULL,
    is_confined boolean NOT NULL DEFAULT false,
    UNIQUE KEY (id, unit),
    KEY impex_entry_next (status, pipeline(255), unit, lane, number),
    KEY impex_entry_blocking (is_blocking, `key`(255))
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC
  CHARACTER SET utf8mb4 /*M! COLLATE utf8mb4_nopad_bin */ /*!80017 COLLATE utf8mb4_0900_bin */;

CREATE TABLE IF NOT EXISTS impex_entry_archive (
    number bigint PRIMARY KEY,
    unit varchar(256) NOT NULL,
    id varchar(256) NOT NULL,
    pipeline longtext NOT NULL,
    `key` longtext NOT NULL,
    mode longtext NOT NULL,
    data longtext NOT NULL,
    sender longtext NOT NULL,
    received longtext NOT NULL,
    status varchar(16) NOT NULL,
    finished longtext,
    error longtext,
    UNIQUE KEY (id, unit)
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC
  CHARACTER SET utf8mb4 /*M! COLLATE utf8mb4_nopad_bin */ /*!80017 COLLATE utf8mb4_0900_bin */;

CREATE TABLE IF NOT EXISTS impex_outbox (
    id bigint PRIMARY KEY,
    channel longtext NOT NULL,
    message longtext NOT NULL,
    attempts bigint NOT NULL,
    due bigint NOT NULL
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC
  CHARACTER SET utf8mb4 /*M! COLLATE utf8mb4_nopad_bin */ /*!80017 COLLATE utf8mb4_0900_bin */;

CREATE TABLE IF NOT EXISTS impex_token (
    name varchar(760) PRIMARY KEY,
    hash varchar(128) NOT NULL UNIQUE,
    role longtext NOT NULL,
    unit longtext,
    created longtext NOT NULL
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC
  CHARACTER SET utf8mb4 /*M! COLLATE utf8mb4_nopad_bin */ /*!80017 COLLATE utf8mb4_0900_bin */;

CREATE TABLE IF NOT EXISTS impex_session (
    hash varchar(128) PRIMARY KEY,
    token_hash varchar(128) NOT NULL,
    expires bigint NOT NULL
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC
  CHARACTER SET utf8mb4 /*M! COLLATE utf8mb4_nopad_bin */ /*!80017 COLLATE utf8mb4_0900_bin */;
