from dynacomp.study.artifact.code import find_dependency_versions, compute_software_digest


rule artifact:
    input:
        RERUN_TRIGGER,
        results=list_deposited_results,
    output:
        archive=f"{RESULTS}/artifact.zip",
    log:
        f"{LOGS}/artifact.log",
    localrule: True
    conda:
        CPU_ENVIRONMENT
    params:
        stage="artifact.write_artifact",
        study=CONFIG.study,
        texts=lambda wildcards: get_portable_study().texts,
        files=lambda wildcards: get_portable_study().files,
        datasets=lambda wildcards: LOCATIONS.find_file(CONFIG.datasets),
        rule_classes=LOCATIONS.find_file(Path("resources/automata_classes.tsv")),
        settings=CONFIG.artifact,
        software=lambda wildcards: compute_software_digest(),
        installed=lambda wildcards: find_dependency_versions(),
    run:
        run_stage(locals())
