CREATE TABLE IF NOT EXISTS impex_hold (
    run_id bigint NOT NULL,
    record bigint NOT NULL,
    pipeline longtext NOT NULL,
    unit longtext NOT NULL,
    origin bigint NOT NULL,
    status varchar(16) NOT NULL,
    key_hash bigint NOT NULL,
    values_hash bigint NOT NULL,
    details longtext NOT NULL,
    footprint longblob NOT NULL,
    decided_by longtext,
    decided_at varchar(64),
    decided_in bigint,
    PRIMARY KEY (run_id, record),
    KEY impex_hold_status (status, key_hash)
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC
  CHARACTER SET utf8mb4 /*M! COLLATE utf8mb4_nopad_bin */ /*!80017 COLLATE utf8mb4_0900_bin */;
