-- `number` only completes the primary key.
CREATE TABLE IF NOT EXISTS impex_stream (
    run_id bigint NOT NULL,
    page_id bigint NOT NULL,
    table_name varchar(255) NOT NULL,
    is_gap boolean NOT NULL,
    relations varchar(16) NOT NULL,
    epoch bigint,
    number bigint AUTO_INCREMENT UNIQUE,
    PRIMARY KEY (run_id, page_id, number),
    KEY impex_stream_order (table_name, is_gap, epoch, page_id),
    KEY impex_stream_epoch (epoch)
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC
  CHARACTER SET utf8mb4 /*M! COLLATE utf8mb4_nopad_bin */ /*!80017 COLLATE utf8mb4_0900_bin */;
