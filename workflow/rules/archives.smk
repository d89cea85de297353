rule unpack:
    input:
        RERUN_TRIGGER,
    output:
        output_directory=directory(f"{UNPACK_DIRECTORY}/{{archive}}"),
    log:
        "resources/logs/unpack/{archive}.log",
    localrule: True
    conda:
        CPU_ENVIRONMENT
    params:
        stage="io.archives.extract_archive",
        archive=lambda wildcards: LOCATIONS.locate_dataset(wildcards.archive),
    run:
        run_stage(locals())
